"""The reference algorithms and their theory. Nothing here shares arithmetic with the circuit."""

from pwrl._help import explain as _explain
from pwrl.learners.bayesian_theory import choice_shares, effective_timesteps, implicit_epsilon
from pwrl.learners.rewards import add_reward_model
from pwrl.learners.rule import Rule
from pwrl.learners.rules import add_rule
from pwrl.learners.theory import expected_kl, fixed_point, mean_field, mean_path

__all__ = [
    "Rule",
    "add_reward_model",
    "add_rule",
    "choice_shares",
    "effective_timesteps",
    "expected_kl",
    "fixed_point",
    "implicit_epsilon",
    "mean_field",
    "mean_path",
]

_explain(globals())
