"""Run a grid of experiments, in parts that are saved as they finish."""

import copy
import hashlib
import json
import logging
import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from pwrl._fields import check_instance, check_number
from pwrl._streams import MAX_SEED
from pwrl._system import PathLike, progress_bar, require_memory
from pwrl.circuit.surprise import SURPRISE
from pwrl.errors import InputError, PwrlError
from pwrl.experiments.running.collector import PADDING
from pwrl.experiments.running.config import Table, to_experiment, to_table
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.pools import failed_part, run_parts
from pwrl.experiments.running.results import load, save, stamp, versions
from pwrl.experiments.running.simulation import MEMORY_REMEDY, estimate_bytes
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner, as_learner
from pwrl.learners.rewards import REWARD_MODELS

MAX_PARTS = 100_000
_PADDING = PADDING | {"b": False, "U": "", "O": ""}
_COPIES = 3  # of the result in memory: the parts, the whole, and its file

_log = logging.getLogger("pwrl")


def sweep(
    task: Task,
    learner: Learner | str | None = None,
    *,
    over: Mapping[str, Sequence[Any]],
    seeds: int | Sequence[int] = 1,
    out: PathLike | None = None,
    client: Any = None,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> xr.Dataset:
    """Simulate every combination of the values in `over`, once for each seed.

    A key is a path such as "task.rho", "interventions.0.factor" or "engine", and becomes the axis
    `task_rho`. `seeds` is a list or a count. `options` are arguments of `simulate`. With `out`,
    parts are saved there, and a later call runs only the missing ones. `client` is a Dask client
    or a scheduler's address. Where a point fails, `failure` holds the reason.
    """
    check_instance("over", over, Mapping, "a mapping such as {'task.rho': [0.6, 0.8]}")
    config = to_table({"task": task, "learner": learner and as_learner(learner), **options})
    return run_sweep(config, to_table(over), to_table(seeds), out, client, workers, progress)


def run_sweep(
    config: Table,
    over: Table,
    seeds: Any,
    out: PathLike | None,
    client: Any,
    workers: int | None,
    progress: bool,
) -> xr.Dataset:
    if "seed" in config or "seed" in over:
        raise InputError("A sweep takes `seeds`, a list or a count, in place of `seed`.")
    if not isinstance(seeds, list):
        seeds = list(range(check_number("seeds", seeds, 1, MAX_PARTS, whole=True)))
    axes = over | {"seed": [check_number("A seed", x, 0, MAX_SEED, whole=True) for x in seeds]}
    jobs = _plan(config, axes)

    parts = {key: job for key, job in jobs if isinstance(job, xr.Dataset)}
    folder = Path(out, "parts") if out else None
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        parts |= _saved_parts(folder, [key for key, _ in jobs])
    missing = {key: job for key, job in jobs if key not in parts}
    with progress_bar(len(missing), "sweep", "part", progress) as bar:

        def finished(key: str, part: xr.Dataset) -> None:
            if folder:
                save(part, folder / f"{key}.nc")
            parts[key] = part
            bar.update()

        run_parts(missing, finished, client, workers)

    result = _assemble([parts[key] for key, _ in jobs], axes)
    result = stamp(result, "sweep", config | {"sweep": over, "seeds": seeds})
    if out:
        save(result, Path(out, "sweep.nc"))
    failures = [reason for reason in result["failure"].to_numpy().flat if reason]
    if failures:
        _log.warning(f"{len(failures)} of {len(jobs)} parts failed. The first: {failures[0]}")
    return result


def _plan(config: Table, axes: Table) -> list[tuple[str, Any]]:
    """For each point: a key of all that decides its result, and its configuration or failure."""
    for path, values in axes.items():
        if not isinstance(values, list) or not 0 < len(set(map(repr, values))) == len(values):
            raise InputError(f"The values of {path} must be a list without repeats: {values!r}.")
        if any(other.startswith(f"{path}.") for other in axes):
            raise InputError(f"Both {path} and a field of it are swept. Sweep one or the other.")
    n_parts = math.prod(map(len, axes.values()))
    jobs: list[tuple[str, Any]] = []
    errors, largest = [], 0
    for values in product(*axes.values()):
        point = copy.deepcopy(config)
        for path, value in zip(axes, values, strict=True):
            _assign(point, path, value)
        try:
            experiment = to_experiment(point)
            size = estimate_bytes(experiment)
        except InputError as error:
            errors.append(error)
            jobs.append((f"invalid-{len(jobs)}", failed_part(error)))
        else:
            if size > largest:
                largest = size
                require_memory(_COPIES * n_parts * largest, MEMORY_REMEDY)
            jobs.append((_key(experiment), to_table(experiment)))
        if n_parts > MAX_PARTS:
            raise InputError(
                f"The sweep has {n_parts:,} parts and the limit is {MAX_PARTS:,}. Use a coarser "
                "grid, or `subjects` in place of many seeds."
            )
    if len(errors) == len(jobs):
        raise errors[0]
    return jobs


def _key(experiment: Experiment) -> str:
    """A hash of all that decides a result. A user's reward model may change under its name."""
    name, probe = experiment.settings.reward_model, np.array([[1.0], [0.3], [2.0]])
    model = [SURPRISE.get(name), np.round(REWARD_MODELS[name].log_density(*probe), 9).tolist()]
    identity = json.dumps([to_table(experiment), model, versions()], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def _assign(config: Table, path: str, value: Any) -> None:
    *sections, key = path.split(".")
    table: Any = config
    try:
        for section in sections:
            if isinstance(table, list):
                table = table[int(section)]
            else:
                table[section] = table.get(section) or {}
                table = table[section]
        table[key] = value
    except (ValueError, IndexError, TypeError, AttributeError) as error:
        raise InputError(
            f"Cannot sweep {path!r}. Give a path such as task.rho or interventions.0.factor."
        ) from error


def _saved_parts(folder: Path, keys: list[str]) -> dict[str, xr.Dataset]:
    parts = {}
    for key in keys:
        try:
            parts[key] = load(folder / f"{key}.nc")
        except (FileNotFoundError, PwrlError):
            continue  # missing or damaged, so it is run again
    if parts:
        _log.info(f"{len(parts)} of {len(keys)} parts are already done.")
    return parts


def _assemble(parts: list[xr.Dataset], axes: Table) -> xr.Dataset:
    """Lay the parts out on the grid, padding those that are smaller or have failed."""
    names, shape = [path.replace(".", "_") for path in axes], list(map(len, axes.values()))
    inner: dict[Any, np.ndarray] = {}
    for part in parts:
        for axis, index in part.indexes.items():
            inner[axis] = np.union1d(inner.get(axis, index), index)

    variables: dict[Any, Any] = {}
    for place, part in zip(np.ndindex(*shape), parts, strict=True):
        for name, variable in part.reset_coords().data_vars.items():
            if name not in variables:
                padding = _PADDING[variable.dtype.kind]
                sizes = [len(inner[axis]) for axis in variable.dims]
                array = np.full(
                    [*shape, *sizes], padding, object if padding == "" else variable.dtype
                )
                variables[name] = ([*names, *variable.dims], array, variable.attrs)
            spots = [np.searchsorted(inner[axis], part[axis]) for axis in variable.dims]
            variables[name][1][place][np.ix_(*spots)] = variable
    variables["failure"] = (names, np.reshape([p.attrs.get("failure", "") for p in parts], shape))
    return xr.Dataset(variables, inner | dict(zip(names, map(_labels, axes.values()), strict=True)))


def _labels(values: list[Any]) -> list[Any]:
    """An axis of numbers stays numbers; any other is labelled with text."""
    if all(isinstance(value, int | float) for value in values):
        return values
    return [value if isinstance(value, str) else json.dumps(value, default=str) for value in values]
