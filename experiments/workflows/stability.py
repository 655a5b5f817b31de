"""Where a circuit rests, and when it begins to oscillate."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import check, check_instance, check_number, several
from pwrl.circuit.backend.resting import Rest
from pwrl.circuit.backend.runner import Runner
from pwrl.circuit.interventions.base import Intervention
from pwrl.circuit.interventions.stimulation import with_mean_pulses
from pwrl.circuit.models.base import BaseCircuit
from pwrl.errors import InputError
from pwrl.experiments.running.config import Table, to_experiment, to_table
from pwrl.experiments.running.experiment import A_CIRCUIT, Experiment
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.running.points import assign, axis_name, on_grid
from pwrl.experiments.running.results import stamp
from pwrl.experiments.tasks.free_run import FreeRun
from pwrl.experiments.tasks.supply import Supply
from pwrl.experiments.tasks.task import Task

_MOST_POINTS = 10_000
_SETTLING = 1000  # ms
_LEAST_SHARE = 0.05  # of a mode, for a population to be named
_GROWTH, _FREQUENCY = {"units": "1/s"}, {"units": "Hz"}


def stability(
    circuit: BaseCircuit,
    task: Task | None = None,
    *,
    interventions: Sequence[Intervention] = (),
    over: Mapping[str, Sequence[float]] | None = None,
    modes: int = 10,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Find a circuit's fixed point, and the eigenmodes round it, with its conduction delays.

    Args:
        task: The circuit rests in the first phase of its first trial. None is a `FreeRun`.
        over: Rising values for one or two paths, as in `sweep`.
        modes: The number of modes to give.
        seed: The weight errors are those of subject 0 at this seed.

    Returns:
        A dataset with each resting `NAME_rate`. Each `mode` has its `growth` per second, its
        `frequency` in Hz, the `populations` that take part in it, and their `participation`. The
        quickest-growing mode comes first. `rhythm_growth` and `rhythm_frequency` are those of the
        first that oscillates. With `over`, the `onset` is where that growth passes through 0 along
        the first path.
    """
    check_instance("circuit", circuit, BaseCircuit, A_CIRCUIT)
    task = task or FreeRun(circuit.dt * math.ceil(_SETTLING / circuit.dt))
    given = check(several, "interventions", interventions, Intervention, "interventions")
    interventions = [replace(x, trials=None, labels=None) for x in given]
    config = to_table(Experiment(task, circuit=circuit, interventions=interventions, seed=seed))
    modes, axes = check_number("modes", modes, 1, 1000, whole=True), _checked(over or {})
    points = [_point(config, dict(zip(axes, x, strict=True))) for x in product(*axes.values())]
    with Jobs("stability", workers=workers, progress=progress and bool(axes)) as jobs:
        results = jobs.map(partial(_analyse, point, modes) for point in points)
    result = on_grid(results, {axis_name(path): x for path, x in axes.items()})
    result["populations"] = result["populations"].fillna("").astype(str)
    if axes:
        result["onset"] = _onset(result["rhythm_growth"], axis_name(next(iter(axes))))
    return stamp(result, "stability", config | {"sweep": axes}, seed=seed)


def _checked(over: Any) -> dict[str, list[float]]:
    check_instance("over", over, Mapping, "a mapping such as {'interventions.0.loss': [0, 0.5, 1]}")
    axes = to_table(over)
    for path, values in axes.items():
        is_numbers = isinstance(values, list) and all(isinstance(x, int | float) for x in values)
        if not (is_numbers and len(values) > 1 and (np.diff(values) > 0).all()):
            raise InputError(
                f"The values of {path} must be two or more rising numbers: {values!r}."
            )
    if len(axes) > 2 or math.prod(map(len, axes.values())) > _MOST_POINTS:
        raise InputError(f"`over` takes one or two paths, and {_MOST_POINTS:,} points. Use fewer.")
    return axes


def _point(config: Table, values: Table) -> Table:
    point = copy.deepcopy(config)
    for path, value in values.items():
        assign(point, path, value)
    to_experiment(point)  # so that a bad value is refused before any work
    return point


def _analyse(config: Table, n_modes: int) -> xr.Dataset:
    x = to_experiment(config)
    d, circuit = with_mean_pulses(x.preparation.description), x.circuit
    runner = Runner(d, 1, [x.seed], None, circuit.layout, circuit.target, False, circuit.precision)
    rest = runner.rest(
        lambda cohort, trials: x.preparation.inputs(
            Supply(x.task, cohort).draw(trials), cohort.subjects, trials
        ),
        n_modes,
    )
    rates = {
        f"{name}_rate": (runner.axes(name), rate.T, {"units": d.named[name].unit})
        for name, rate in rest.rates.items()
    }
    result = _modes(rest, n_modes).assign(rates)
    return result.assign_coords({x: range(n) for x, n in result.sizes.items() if x != "population"})


def _modes(rest: Rest, n_modes: int) -> xr.Dataset:
    growth, frequency = 1000 * np.real(rest.modes), 1000 * np.imag(rest.modes) / (2 * np.pi)
    rhythm = next((x for x in zip(growth, frequency, strict=True) if x[1]), (np.nan, np.nan))
    names = [
        ", ".join(
            rest.parts[n] for n in np.argsort(-x, kind="stable") if x[n] >= _LEAST_SHARE * x.max()
        )
        for x in rest.shares
    ]
    variables = {
        "growth": ("mode", growth, _GROWTH),
        "frequency": ("mode", frequency, _FREQUENCY),
        "populations": ("mode", np.array(names, object)),
        "participation": (("mode", "population"), rest.shares),
        "rhythm_growth": ((), rhythm[0], _GROWTH),
        "rhythm_frequency": ((), rhythm[1], _FREQUENCY),
    }
    return xr.Dataset(variables, {"population": rest.parts}).isel(mode=slice(n_modes))


def _onset(growth: xr.DataArray, axis: str) -> xr.DataArray:
    """The first crossing of 0 in either direction, on a straight line between two points."""
    values = growth[axis].to_numpy()

    def crossing(own: np.ndarray) -> float:
        for n in np.flatnonzero(np.diff(own > 0)):
            # Where no mode oscillates, nothing says how far off the rhythm is.
            share = np.nan_to_num(own[n] / (own[n] - own[n + 1]), nan=0.5)
            return values[n] + share * (values[n + 1] - values[n])
        return np.nan

    return xr.apply_ufunc(
        crossing, growth, input_core_dims=[[axis]], vectorize=True, keep_attrs=False
    )
