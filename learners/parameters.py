"""A learner's settings, which both engines follow."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from typing import Any, TypeVar

from pwrl._fields import (
    Checked,
    check_instance,
    check_number,
    field_names,
    flag,
    instance,
    number,
    numbers,
    one_of,
)
from pwrl.errors import InputError, unknown
from pwrl.learners.rewards import REWARD_MODELS
from pwrl.learners.rules import RULES

_Kind = TypeVar("_Kind", bound=Checked)


class _Misplaced(InputError, TypeError):
    """An unknown keyword, which Python reports as a TypeError."""


def _explaining_keywords(kind: type[_Kind]) -> type[_Kind]:
    plain = kind.__init__

    @wraps(plain)
    def initialise(self: _Kind, *positional: Any, **given: Any) -> None:
        for name in given.keys() - {*field_names(kind)}:
            if any(name in entry.parameters for entry in RULES.values()):
                raise _Misplaced(
                    f"{name!r} is a parameter of a rule. Give it as "
                    f"parameters={{{name!r}: {given[name]!r}}}."
                )
            raise _Misplaced(unknown(f"argument of {kind.__name__}:", name, field_names(kind)))
        plain(self, *positional, **given)

    kind.__init__ = initialise  # type: ignore[assignment,method-assign]
    return kind


@_explaining_keywords
@dataclass(frozen=True)
class Learner(Checked):
    """A learning rule and its parameters. Those left as None are taken from the task.

    `q0` is one number, one per state, or one per state and action. `v0` is the variance that
    the normal and t models assume, and where a learned variance starts. `parameters` are those of
    a rule of your own. docs/tasks.md has the rest.
    """

    rule: str = one_of("pwrl", RULES)
    _: KW_ONLY
    alpha: float = number(0.05, 0, 1)
    alpha_unrewarded: float | None = number(None, 0, 1)
    reward_model: str | None = one_of(None, REWARD_MODELS)
    q0: Any = numbers(None, depth=(0, 1, 2))
    v0: float | None = number(None, above=0)
    variance_floor: float | None = number(None, above=0)
    degrees: float = number(3.0, above=0)
    tied: bool = flag(False)
    switch_threshold: float = number(10.0, above=0)
    parameters: Mapping[str, float] | None = instance(
        None, Mapping, "a mapping of names to numbers"
    )

    def _check(self) -> None:
        declared = RULES[self.rule].parameters
        for name, value in (self.parameters or {}).items():
            if name not in declared:
                raise unknown(f"parameter of {self.rule}:", name, declared)
            check_number(f"Learner.parameters[{name!r}]", value, *declared[name][1:])


def as_learner(learner: Learner | str) -> Learner:
    """A rule's name stands for that rule with its defaults."""
    check_instance("learner", learner, Learner | str, "a pwrl.Learner or the name of a rule")
    return Learner(learner) if isinstance(learner, str) else learner
