"""Experiments as plain tables, which is how TOML files and saved results hold them."""

import tomllib
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from pwrl._fields import Checked, build, check_keys, field_names
from pwrl._system import PathLike
from pwrl.circuit.description.parts import PUBLIC_PARTS
from pwrl.circuit.interventions.base import KINDS as INTERVENTIONS
from pwrl.circuit.models.base import CustomCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.circuit.recording import Recording
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.tables.schedules import read_schedule
from pwrl.experiments.tasks.bandits import Bandit, RandomDots, Switching
from pwrl.experiments.tasks.free_run import FreeRun
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.experiments.tasks.schedule import Schedule
from pwrl.experiments.tasks.stop_signal import StopSignal
from pwrl.experiments.tasks.task import protocol_of
from pwrl.experiments.tasks.world import World
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import BayesUCB, EpsilonGreedy, MyopicVPI, QSampling, Softmax

Table = dict[str, Any]

# The sections that hold one of several classes, chosen by the key `kind`; the first is the default.
KINDS: dict[str, Mapping[str, type[Checked]]] = {
    "task": {
        "bandit": Bandit,
        "switching": Switching,
        "gridworld": Gridworld,
        "random-dots": RandomDots,
        "schedule": Schedule,
        "stop-signal": StopSignal,
        "world": World,
        "free-run": FreeRun,
    },
    "circuit": {"ideal": Circuit, "physiological": PhysiologicalCircuit, "custom": CustomCircuit},
    "parts": {kind.__name__.lower(): kind for kind in PUBLIC_PARTS},
    "policy": {
        "epsilon-greedy": EpsilonGreedy,
        "softmax": Softmax,
        "bayes-ucb": BayesUCB,
        "q-sampling": QSampling,
        "myopic-vpi": MyopicVPI,
    },
    "interventions": INTERVENTIONS,  # a user's own join them as they are defined
}
_PLAIN = {"learner": Learner, "record": Recording}
_LARGEST_FILE = 1_000_000
_DEEPEST = 20


def read_config(path: PathLike) -> Table:
    """Read a TOML file, putting what any `map_file` or `table_file` holds in its place."""
    too_deep = InputError(
        f"{path} nests lists or tables over {_DEEPEST} deep. Look for stray brackets."
    )
    text = _read_text(Path(path))
    try:
        config = tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {str(error).partition(': value has')[0]}."
        ) from error
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [config]
    for _ in range(_DEEPEST):
        nests = [
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)
        ]
        level = [item for nest in nests for item in nest]
    if level:
        raise too_deep
    for name, section in config.items():
        if isinstance(section, dict) and "map_file" in section and "map" not in section:
            section["map"] = _read_text(Path(path).parent / str(section.pop("map_file")))
        if isinstance(section, dict) and "table_file" in section:
            table = Path(path).parent / str(section.pop("table_file"))
            config[name] = read_schedule(table, section.pop("given", ())) | section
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
    task: Any = build_section("task", given.get("task", {}))
    learner = given.get("learner", {})
    if isinstance(learner, Mapping):
        learner = {"rule": protocol_of(task).default_rule, **learner}
    given |= {
        "task": task,
        "learner": learner if isinstance(learner, str) else build_section("learner", learner),
        "circuit": build_section("circuit", given.get("circuit", {})),
        "interventions": build_sections("interventions", given.get("interventions", [])),
    }
    given |= {name: build_section(name, given[name]) for name in {"policy", "record"} & {*given}}
    return Experiment(**given)


def _refuse_if_misplaced(key: str) -> None:
    if key in ("sweep", "seeds"):
        raise InputError(f"The key {key!r} belongs to a sweep. Run this with `pwrl sweep`.")
    if key in ("workers", "progress"):
        raise InputError(f"{key!r} is no part of a configuration. See --help for the options.")
    sections: dict[str, list[type[Checked]]] = {"learner": [Learner]}
    sections |= {name: list(KINDS[name].values()) for name in ("circuit", "task", "policy")}
    for section, kinds in sections.items():
        if any(key in field_names(kind) for kind in kinds):
            raise InputError(f"{key!r} belongs in [{section}]. Write it as {section}.{key}.")


def build_sections(section: str, tables: Any, where: str = "") -> list[Any]:
    if not isinstance(tables, list):
        raise InputError(
            f"Write each of the {section} under [[{where or section}]], in double brackets."
        )
    return [build_section(section, table) for table in tables]


def build_section(section: str, table: Any) -> Any:
    """Make one section's value. Its `kind` is a name, or a class of the user's own."""
    if isinstance(table, list):
        raise InputError(f"There is only one {section}. Write [{section}], in single brackets.")
    if section in _PLAIN and not isinstance(table, Mapping):
        check_keys(table, (), f"[{section}]")
    if not isinstance(table, Mapping):
        raise InputError(f"Write {section} as a section, [{section}], with kind = {table!r} in it.")
    fields = {key: value for key, value in table.items() if key != "kind"}
    if isinstance(table.get("kind"), type):
        kind = table["kind"]
    elif section in _PLAIN:
        kind, fields = _PLAIN[section], dict(table)
    else:
        kind = _find_kind(section, table)
    for key in fields.keys() & {"added", "replaced"} if section == "circuit" else ():
        fields[key] = build_sections("parts", fields[key], f"circuit.{key}")
    return build(kind, fields, f"[{section}]")


def _find_kind(section: str, table: Mapping[str, Any]) -> type[Checked]:
    kinds = KINDS[section]
    kind = table.get("kind", next(iter(kinds)))
    if not isinstance(kind, str) or kind not in kinds:
        own = " A class of your own must be defined first, as by --plugin." * (
            section == "interventions"
        )
        raise InputError(f"{unknown(f'kind in [{section}]:', kind, kinds)}{own}")
    own_fields = field_names(kinds[kind])
    for key, other in product(table, kinds):
        if key not in own_fields and key in field_names(kinds[other]):
            raise InputError(f"[{section}] of kind {kind!r} has no {key!r}. Set kind = {other!r}.")
    check_keys(table, ["kind", *own_fields], f"[{section}]")
    return kinds[kind]


def _name_of(kind: type) -> str | None:
    return next((x for section in KINDS.values() for x, y in section.items() if y is kind), None)


def to_table(value: Any) -> Any:
    """The inverse of `to_experiment`, for any parameters."""
    if isinstance(value, Checked):
        kind, table = type(value), Table()
        if not kind.__module__.startswith("pwrl."):
            table["kind"] = kind  # the class itself, so that it can travel to a worker
        elif name := _name_of(kind):
            table["kind"] = name
        # A field that the user declared is theirs, and comes back as the very type it was.
        ours = next(x for x in kind.__mro__ if x.__module__.startswith("pwrl."))
        known = field_names(ours)
        fields = {name: getattr(value, name) for name in field_names(kind)}
        return table | {name: to_table(x) if name in known else x for name, x in fields.items()}
    if isinstance(value, Mapping):
        return {key: to_table(item) for key, item in value.items()}
    if isinstance(value, tuple | list | range):
        return [item if type(item) is float else to_table(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
