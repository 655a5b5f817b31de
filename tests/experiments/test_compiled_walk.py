"""The studies' compiled walk against the reference algorithm."""

import numpy as np
import pytest

import pwrl
from pwrl.experiments.studies import walks

GREEDY = pwrl.EpsilonGreedy(0.3, decay=0.02, minimum=0.05)


@pytest.mark.parametrize(("rho", "prior"), [(1, "cue"), (0.8, "cue"), (0.5, "filter")])
@pytest.mark.parametrize(
    ("rule", "policy"),
    [
        ("winner-takes-all", GREEDY),
        ("confidence-weighted", GREEDY),
        ("pwrl-variance", GREEDY),
        ("bayesian-q", pwrl.QSampling()),
        ("bayesian-q", pwrl.BayesUCB()),
        ("bayesian-q", pwrl.MyopicVPI()),
    ],
)
def test_it_makes_the_moves_of_the_reference(rule, policy, rho, prior, monkeypatch):
    monkeypatch.setattr(walks, "_MOVES_AT_ONCE", 37)
    task = pwrl.Gridworld(rho=rho, prior=prior, episodes=20)
    # Unequal first values, so that rounding breaks no tie.
    learner = pwrl.Learner(rule, q0=np.random.default_rng(0).normal(size=(60, 4)))
    found = walks.walk(task, learner, policy, n_runs=2, seed=3)
    wanted = pwrl.simulate(task, learner, engine="algorithm", policy=policy, subjects=2, seed=3)
    np.testing.assert_allclose(found.q, wanted.final_q, atol=1e-7)
    np.testing.assert_allclose(found.returns, wanted.episode_return, atol=1e-9)
    np.testing.assert_allclose(found.regret.sel(accounting="correct"), pwrl.regret(wanted))
    assert found.visits.sum() == wanted.episode_moves.sum()
