"""Give each public argument its meaning, unit and default, for `help()` and the manual alike.

A field's meaning stands in its declaration. A function's arguments stand under "Args:" in its
docstring, unless many functions share them, and then they stand here.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

_SHARED = {
    "task": "What the subjects do, such as `Bandit()` or `Gridworld()`.",
    "learner": 'A `Learner`, or a rule\'s name such as "pwrl-variance". None is PWRL, with a '
    "learned variance in a world.",
    "policy": "How an action is chosen, where there is more than one. None is "
    "`EpsilonGreedy()`, or `Softmax(4)` in a stop-signal task.",
    "circuit": "The circuit to run, such as `PhysiologicalCircuit()`.",
    "interventions": "Changes to the circuit, such as lesions, in the order in which they apply.",
    "record": "A `Recording` of the rates to keep. None keeps no rates.",
    "subjects": "The number of subjects. Each has its own trials, noise and weight errors.",
    "seed": "Decides all that is random. A subject depends only on the seed and its own number.",
    "workers": "The number of cores to use, which changes no result. None is all of them.",
    "out": "A folder for the result, in which each job is saved as it finishes, so that a later "
    "call does only what is missing.",
    "client": "A Dask client or a scheduler's address. None uses this machine.",
    "fresh": "Whether to ignore the jobs that `out` already holds.",
    "progress": "Whether to show a progress bar, in a terminal or a notebook.",
    "means": "The true mean reward of each state.",
    "rho": "The chance that the cue names the true state.",
}
_ARGS = re.compile(r"\n\nArgs:\n(.*?)(?=\n\n|\Z)", re.DOTALL)


def explain(namespace: dict[str, Any]) -> None:
    """Complete the docstrings of a module's public names."""
    for public in (namespace[name] for name in namespace["__all__"]):
        if is_dataclass(public):
            about = {x.name: x.metadata["about"] for x in fields(public) if "about" in x.metadata}
            _rewrite(public, {name: _sentence(**told) for name, told in about.items()})
        elif inspect.isfunction(public):
            _rewrite(public, _SHARED)


def _sentence(note: str, unit: str | None, source: str | None) -> str:
    more = [f" {label}: {x}." for label, x in (("Unit", unit), ("Source", source)) if x]
    return f"{note[0].upper()}{note[1:]}.{''.join(more)}"


def _rewrite(public: Any, known: dict[str, str]) -> None:
    text = inspect.cleandoc(public.__doc__ or "")
    section = _ARGS.search(text)
    entries = re.findall(r"^    \**(\w+): (.*(?:\n     .*)*)", section[1] if section else "", re.M)
    meanings = known | {name: " ".join(meaning.split()) for name, meaning in entries}
    lines = list(_lines(inspect.signature(public).parameters.values(), meanings))
    first, mark, last = _ARGS.sub("", text).partition("\n\nReturns:")
    public.__doc__ = first + "\n".join(["\n\nArgs:", *lines]) * bool(lines) + mark + last


def spelled(default: Any) -> str:
    """A default as one would type it. A circuit's own repr would list every field."""
    if not is_dataclass(default):
        return repr(default)
    kind: Any = type(default)
    usual = vars(kind())
    given = (f"{name}={x!r}" for name, x in vars(default).items() if x != usual[name])
    return f"{kind.__name__}({', '.join(given)})"


def _lines(parameters: Iterable[inspect.Parameter], meanings: dict[str, str]) -> Iterable[str]:
    for x in (x for x in parameters if x.name in meanings):
        default = spelled(x.default)
        shown = "" if x.default is x.empty or len(default) > 80 else f" Default: `{default}`."
        entry = f"{x.name}: {meanings[x.name]}{shown}"
        yield textwrap.fill(
            entry, 96, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False
        )
