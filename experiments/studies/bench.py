"""Where a study runs: a lab whose simulations are jobs, at full size or a quick one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any, TypeVar

import xarray as xr

import pwrl
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.running.points import on_grid
from pwrl.experiments.scorecard.lab import Lab

_Size = TypeVar("_Size")


@dataclass(frozen=True, kw_only=True)
class Bench(Lab):
    """A study simulates only within `grid` and `once`, so that all its work is saved."""

    jobs: Jobs = field(compare=False)
    quick: bool = False
    monkeys: xr.Dataset | None = None  # in the place of the published means of the random dots

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"jobs": None}  # a job takes its bench to a worker

    def size(self, full: _Size, quick: _Size) -> _Size:
        return quick if self.quick else full

    def grid(self, point: Callable[..., xr.Dataset], **axes: Sequence[Any]) -> xr.Dataset:
        """Call `point` with each combination of the axes' values, and stack the results."""
        return on_grid(self.jobs.map(partial(point, *x) for x in product(*axes.values())), axes)

    def once(self, experiment: Callable[..., xr.Dataset], *arguments: Any) -> xr.Dataset:
        return self.grid(partial(experiment, self, *arguments))

    def compare(self, task: pwrl.Task, learner: Any = None, **options: Any) -> xr.Dataset:
        return pwrl.compare(task, learner, **self._usual | options)


def one_job(study: Callable[[Bench], xr.Dataset]) -> Callable[[Bench], xr.Dataset]:
    """For a study that has no grid."""
    return lambda lab: lab.once(study)
