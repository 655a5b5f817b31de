"""Run a grid of experiments, in parts that are saved as they finish."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._fields import check_instance, check_number
from pwrl._own_code import users_fault
from pwrl._streams import MAX_SEED
from pwrl._system import PathLike, require_memory
from pwrl.circuit.backend.runner import widest_batch
from pwrl.circuit.description.parts import Plasticity, Readout
from pwrl.errors import InputError, MemoryLimitError, OperatingRangeError
from pwrl.experiments.running.config import Table, to_experiment, to_table
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.jobs import Batch, Jobs
from pwrl.experiments.running.points import SAMPLING, assign, axis_labels, axis_name
from pwrl.experiments.running.reference import SUBJECTS_AT_ONCE
from pwrl.experiments.running.results import stamp
from pwrl.experiments.running.simulation import MEMORY_REMEDY, run_seeds, runner_of
from pwrl.experiments.running.variables import MOVE_LABELS, result_bytes
from pwrl.experiments.tasks.task import Task
from pwrl.learners.parameters import Learner, as_learner

MAX_PARTS = 100_000
_SHORT_RUN = 64_000  # trials, over all subjects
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
    fresh: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Simulate every combination of some values, once for each seed.

    Args:
        over: The values to try, by paths such as "task.rho", "interventions.0.factor", "engine" or
            "circuit.gp.tau".
        seeds: A list of seeds, or their number.
        options: Further arguments of `simulate`.

    Returns:
        A dataset like that of `simulate`, with an axis for the seed and one for each path, such as
        `task_rho`. Where a run fails, `failure` holds the reason.
    """
    check_instance("over", over, Mapping, "a mapping such as {'task.rho': [0.6, 0.8]}")
    config = to_table({"task": task, "learner": learner and as_learner(learner), **options})
    with Jobs("sweep", out, client, workers, progress, fresh, quiet=False) as jobs:
        return run_sweep(config, to_table(over), to_table(seeds), jobs)


def run_sweep(config: Table, over: Table, seeds: Any, jobs: Jobs) -> xr.Dataset:
    if "seed" in config or "seed" in over:
        raise InputError("A sweep takes `seeds`, a list or a count, in place of `seed`.")
    if not isinstance(seeds, list):
        seeds = list(range(check_number("seeds", seeds, 1, MAX_PARTS, whole=True)))
    axes = over | {"seed": [check_number("A seed", x, 0, MAX_SEED, whole=True) for x in seeds]}
    batches, invalid = _plan(config, axes)
    done, n_parts = iter(jobs.run(batches)), len(invalid) * len(seeds)
    parts = [_failed(reason) if reason else next(done) for reason in invalid for _ in seeds]
    result = stamp(_assemble(parts, axes), "sweep", config | {"sweep": over, "seeds": seeds})
    jobs.finish(result, "sweep.nc")
    failures = [reason for reason in result["failure"].to_numpy().flat if reason]
    if failures:
        _log.warning(f"{len(failures)} of {n_parts} parts failed. The first: {failures[0]}")
    if "out_of_range" in result:
        notices = [notice for notice in result["out_of_range"].to_numpy().flat if notice]
        _log.warning(
            f"In {len(notices)} of {n_parts} parts, trials are out of range. In the first, "
            f"{notices[0]}"
        )
    return result


def _plan(config: Table, axes: Table) -> tuple[list[Batch], list[str]]:
    """The runs of the valid points, and for every point what makes it invalid, if anything."""
    for path, values in axes.items():
        if not isinstance(values, list) or not 0 < len(set(map(repr, values))) == len(values):
            raise InputError(f"The values of {path} must be a list without repeats: {values!r}.")
        if any(other.startswith(f"{path}.") for other in axes):
            raise InputError(f"Both {path} and a field of it are swept. Sweep one or the other.")
    n_parts = math.prod(map(len, axes.values()))
    *paths, _ = axes
    batches, invalid, errors, largest, seeds = [], [], [], 0, axes["seed"]
    for values in product(*(axes[path] for path in paths)):
        point = copy.deepcopy(config)
        for path, value in zip(paths, values, strict=True):
            assign(point, path, value)
        try:
            experiment = to_experiment(point)
            size = result_bytes(experiment, runner_of(experiment, [0]))
            together = _seeds_at_once(experiment)
            _check_axis_names(experiment, axes)
        except Exception as error:
            if not (reason := str(error) if isinstance(error, InputError) else users_fault(error)):
                raise
            errors.append(error)
            invalid.append(reason)
        else:
            if size > largest:
                largest = size
                require_memory(_COPIES * n_parts * largest, MEMORY_REMEDY)
            # The batches do not depend on what is missing, so neither does any result's rounding.
            work = partial(_run, to_table(experiment))
            batches += [
                Batch(work, seeds[n : n + together]) for n in range(0, len(seeds), together)
            ]
            invalid.append("")
        if n_parts > MAX_PARTS:
            raise InputError(
                f"The sweep has {n_parts:,} parts and the limit is {MAX_PARTS:,}. Use a coarser "
                "grid, or `subjects` in place of many seeds."
            )
    if not batches:
        raise errors[0]
    return batches, invalid


def _run(config: Table, seeds: list[int]) -> list[xr.Dataset]:
    try:
        return run_seeds(to_experiment(config), seeds)
    except (MemoryLimitError, MemoryError):
        raise
    except Exception as error:
        recurs = isinstance(error, InputError | OperatingRangeError)
        if not (reason := str(error) if recurs else users_fault(error)):
            raise
        if len(seeds) > 1:  # the fault may be one seed's alone
            return [part for seed in seeds for part in _run(config, [seed])]
        # The user's own code may fail for a reason that passes, such as a missing file.
        return [_failed(reason).assign_attrs({} if recurs else {"is_provisional": 1})]


def _failed(reason: str) -> xr.Dataset:
    return xr.Dataset(attrs={"failure": reason})


def _seeds_at_once(experiment: Experiment) -> int:
    """How many seeds are quicker side by side than apart."""
    width = SUBJECTS_AT_ONCE // 4
    if experiment.engine == "circuit":
        width = widest_batch(experiment.preparation.description)
    # Short runs also share the preparation of their circuit.
    n_batches = np.clip(_SHORT_RUN // (width * experiment.task.shape[0]), 1, 8 if width > 1 else 1)
    return max(1, int(n_batches) * width // experiment.subjects)


def _check_axis_names(experiment: Experiment, axes: Table) -> None:
    parts = (*experiment.circuit.added, *experiment.circuit.replaced)
    read_out = {part.name for part in parts if isinstance(part, Readout | Plasticity)}
    if shared := read_out.intersection(map(axis_name, axes)):
        raise InputError(f"The sweep has an axis {min(shared)!r}. Give the read-out another name.")


def _assemble(parts: list[xr.Dataset], axes: Table) -> xr.Dataset:
    """Lay the parts out on the grid, padding those that are smaller or have failed."""
    names, shape = list(map(axis_name, axes)), list(map(len, axes.values()))
    inner: dict[Any, pd.Index] = {}
    labels_of: dict[tuple, pd.Index] = {}
    pieces: dict[Any, dict[tuple[int, ...], xr.Variable]] = {}
    for place, part in zip(np.ndindex(*shape), parts, strict=True):
        # How the rates were sampled can differ from point to point.
        sampling = part["time"].attrs if "time" in part.coords else {}
        part = part.assign({f"time_{x}": sampling[x] for x in SAMPLING if x in sampling})
        for name, variable in part.variables.items():
            if name in part.dims:
                labels_of[place, name] = given = variable.to_index()
                is_named = given.dtype.kind not in "fi"  # phases, which keep their order
                inner[name] = inner.get(name, given).union(given, False if is_named else None)
            else:
                pieces.setdefault(name, {})[place] = variable

    variables: dict[Any, Any] = {}
    for name, own in pieces.items():
        first = next(iter(own.values()))
        whole = [*shape, *(len(inner[axis]) for axis in first.dims)]
        dtype = np.result_type(*{variable.dtype for variable in own.values()})
        is_padded = sum(variable.size for variable in own.values()) < math.prod(whole)
        if dtype.kind in "UO":
            array = np.full(whole, "", object)
        elif not is_padded:
            array = np.empty(whole, dtype)
        else:
            is_index = name in MOVE_LABELS and "episode_index" in pieces
            array = np.full(whole, -1, dtype) if is_index else np.full(whole, np.nan)
        for place, variable in own.items():
            if all(labels_of[place, x].equals(inner[x]) for x in variable.dims):
                array[place] = variable.values
            else:
                spots = [inner[x].get_indexer(labels_of[place, x]) for x in variable.dims]
                array[place][np.ix_(*spots)] = variable.values
        variables[name] = ([*names, *first.dims], array, first.attrs)
    for note in ("failure", "out_of_range"):
        texts = [part.attrs.get(note, "") for part in parts]
        if any(texts) or note == "failure":
            variables[note] = (names, np.reshape(texts, shape))
    described = [part.attrs["description"] for part in parts if "description" in part.attrs]
    labels = dict(zip(names, map(axis_labels, axes.values()), strict=True))
    return xr.Dataset(variables, inner | labels, {"description": described[0]} if described else {})
