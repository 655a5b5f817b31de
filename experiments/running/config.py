"""Experiments as plain tables, which is how TOML files and saved results hold them."""

import tomllib
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from pwrl._fields import Checked, build, check_keys, field_names
from pwrl._system import PathLike
from pwrl.circuit.interventions import Delay, Dopamine, Noise, Scale, Stimulate
from pwrl.circuit.parameters import Circuit
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.tasks.bandits import Bandit, RandomDots, Switching
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import BayesUCB, EpsilonGreedy, MyopicVPI, QSampling, Softmax

Table = dict[str, Any]

# The sections that hold one of several classes, chosen by the key `kind`; the first is the default.
KINDS: dict[str, dict[str, type[Checked]]] = {
    "task": {
        "bandit": Bandit,
        "switching": Switching,
        "gridworld": Gridworld,
        "random-dots": RandomDots,
    },
    "policy": {
        "epsilon-greedy": EpsilonGreedy,
        "softmax": Softmax,
        "bayes-ucb": BayesUCB,
        "q-sampling": QSampling,
        "myopic-vpi": MyopicVPI,
    },
    "interventions": {
        "scale": Scale,
        "stimulate": Stimulate,
        "dopamine": Dopamine,
        "delay": Delay,
        "noise": Noise,
    },
}
_KIND_NAMES = {kind: name for section in KINDS.values() for name, kind in section.items()}
_LARGEST_FILE = 1_000_000


def read_config(path: PathLike) -> Table:
    """Read a TOML file, putting the text of any `map_file` in its place as `map`."""
    try:
        config = tomllib.loads(_read_text(Path(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    for section in config.values():
        if isinstance(section, dict) and "map_file" in section and "map" not in section:
            section["map"] = _read_text(Path(path).parent / str(section.pop("map_file")))
    return config


def _read_text(path: Path) -> str:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is over 1 MB, too large for a configuration or a map.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def to_experiment(config: Mapping[str, Any]) -> Experiment:
    for key in sorted(set(config) - set(field_names(Experiment))):
        _refuse_if_misplaced(key)
    check_keys(config, field_names(Experiment), "the configuration")
    given = {key: value for key, value in config.items() if value is not None}
    task: Any = _build_kind("task", given.get("task", {}))
    learner = given.get("learner", {})
    check_keys(learner, field_names(Learner), "[learner]")
    interventions = given.get("interventions", [])
    if not isinstance(interventions, list):
        raise InputError("Write each intervention under [[interventions]], in double brackets.")
    given |= {
        "task": task,
        "learner": Learner(**{"rule": task._default_rule, **learner}),
        "policy": _build_kind("policy", given.get("policy", {})),
        "circuit": build(Circuit, given.get("circuit", {}), "[circuit]"),
        "interventions": [_build_kind("interventions", table) for table in interventions],
    }
    if "record" in given:
        given["record"] = build(Recording, given["record"], "[record]")
    return Experiment(**given)


def _refuse_if_misplaced(key: str) -> None:
    if key in ("sweep", "seeds"):
        raise InputError(f"The key {key!r} belongs to a sweep. Run this with `pwrl sweep`.")
    if key in ("workers", "progress"):
        raise InputError(f"{key!r} is no part of a configuration. See --help for the options.")
    sections: dict[str, list[type[Checked]]] = {"learner": [Learner], "circuit": [Circuit]}
    sections |= {name: list(KINDS[name].values()) for name in ("task", "policy")}
    for section, kinds in sections.items():
        if any(key in field_names(kind) for kind in kinds):
            raise InputError(f"{key!r} belongs in [{section}]. Write it as {section}.{key}.")


def _build_kind(section: str, table: Any) -> Checked:
    kinds = KINDS[section]
    if not isinstance(table, Mapping):
        raise InputError(f"Write {section} as a section, [{section}], with kind = {table!r} in it.")
    kind = table.get("kind", next(iter(kinds)))
    if not isinstance(kind, str) or kind not in kinds:
        raise unknown(f"kind in [{section}]:", kind, kinds)
    own = field_names(kinds[kind])
    for key, other in product(table, kinds):
        if key not in own and key in field_names(kinds[other]):
            raise InputError(f"[{section}] of kind {kind!r} has no {key!r}. Set kind = {other!r}.")
    check_keys(table, ["kind", *own], f"[{section}]")
    return build(kinds[kind], {k: v for k, v in table.items() if k != "kind"}, f"[{section}]")


def to_table(value: Any) -> Any:
    """The inverse of `to_experiment`, for any parameters."""
    if isinstance(value, Checked):
        kind = {"kind": _KIND_NAMES[type(value)]} if type(value) in _KIND_NAMES else {}
        return kind | {name: to_table(getattr(value, name)) for name in field_names(type(value))}
    if isinstance(value, Mapping):
        return {key: to_table(item) for key, item in value.items()}
    if isinstance(value, tuple | list | range):
        return [to_table(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
