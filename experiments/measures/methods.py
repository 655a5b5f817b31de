"""The Methods section of a circuit, or of the circuit that made a result."""

import json
import zlib
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import xarray as xr

from pwrl._fields import check_instance
from pwrl.circuit.description import typesetting
from pwrl.circuit.description.description import Description
from pwrl.circuit.description.methods import sections
from pwrl.circuit.description.storage import from_json
from pwrl.circuit.description.typesetting import Section
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.models.base import BaseCircuit
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.config import Table, to_experiment, to_table
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.points import as_simulation
from pwrl.experiments.running.results import FORMAT_VERSION, as_json
from pwrl.experiments.tasks.bandits import Bandit
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Policy

FORMATS = {"markdown": typesetting.markdown, "latex": typesetting.latex}
_LONGEST_SETTING = 200  # characters
_EARLIER = (
    "Today's code cannot give this result's equations: pwrl {} made it, and {}. Print them with "
    "that release, or run the experiment again."
)


def equations(
    circuit: BaseCircuit | xr.Dataset,
    task: Task | None = None,
    format: str = "markdown",
    *,
    learner: Learner | str | None = None,
    policy: Policy | None = None,
    interventions: Sequence[Intervention] = (),
) -> str:
    """Write a circuit's Methods section: its populations, connections, equations and parameters.

    Args:
        circuit: A circuit, or a result, which gives the circuit as it ran.
        task: The task for which the circuit is built. None is the bandit.
        format: "markdown", or "latex" for a whole document.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    check_instance("circuit", circuit, BaseCircuit | xr.Dataset, "a circuit or a result")
    if isinstance(circuit, BaseCircuit):
        experiment = Experiment(
            task or Bandit(), learner, "circuit", policy, circuit, interventions
        )
        description, settings = experiment.preparation.description, to_table(experiment)
    elif task or learner or interventions:
        raise InputError("A result has its own task, learner and interventions. Leave them out.")
    else:
        description = description_of(circuit)
        settings = json.loads(as_simulation(circuit).attrs.get("parameters", "{}"))
        if circuit.attrs["kind"] == "sweep":  # which stores only the settings that were given
            settings = to_table(to_experiment(settings))
        if circuit.attrs["format_version"] < FORMAT_VERSION:
            raise InputError(_EARLIER.format(_release_of(circuit), "integrated them otherwise"))
    return FORMATS[format]("Model description", [*sections(description), _experiment(settings)])


def description_of(result: xr.Dataset) -> Description:
    """The parts that made a result. Only the release that made it can make them again."""
    if "description" in result.attrs and result.attrs.get("kind") != "sweep":
        return from_json(result.attrs["description"])
    # A sweep stores its first point's alone, and format 1 none.
    parameters = json.loads(as_simulation(result).attrs.get("parameters", "{}"))
    if "task" not in parameters or "sweep" in parameters or parameters.get("engine") == "algorithm":
        raise InputError(
            "No circuit made this result alone. Give one of `simulate` or `compare`, a replay of "
            "one subject, or the circuit itself."
        )
    if _release_of(result) != version("pwrl"):
        raise InputError(_EARLIER.format(_release_of(result), "did not store them"))
    return to_experiment(parameters).preparation.description


def _release_of(result: xr.Dataset) -> str:
    return json.loads(result.attrs["versions"])["pwrl"]


def _experiment(settings: Table) -> Section:
    """What the equations take from outside, such as the policy and an intervention's trials."""
    named = {name: settings.get(name) or {} for name in ("task", "learner", "policy")}
    named |= {f"intervention {n}": x for n, x in enumerate(settings.get("interventions", ()))}
    rows = [
        [name, "; ".join(f"{x}: {_setting(y)}" for x, y in own.items() if y is not None)]
        for name, own in named.items()
    ]
    rows.append(["precision", settings["circuit"]["precision"]])
    lead = "An intervention's parts have names that end in its number."
    return Section("Experiment", lead, {"of": 0.2, "settings": 0.8}, list(rows))


def _setting(value: Any) -> str:
    text = json.dumps(value, default=as_json, ensure_ascii=False).strip('"')
    if len(text) <= _LONGEST_SETTING:
        return text
    return f"{text[:_LONGEST_SETTING]}... (CRC-32 {zlib.crc32(text.encode()):08x})"
