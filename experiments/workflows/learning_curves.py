"""Each engine driving by itself in the gridworld, compared as distributions over subjects."""

from dataclasses import replace

import numpy as np
import xarray as xr

from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.running.config import to_table
from pwrl.experiments.running.experiment import ENGINES, Experiment
from pwrl.experiments.running.results import stamp
from pwrl.experiments.running.simulation import run
from pwrl.experiments.workflows.compare import as_algorithm

_BINS = 10
_MEASURES = ["episode_return", "reached_goal"]
_ALGORITHM_SHARE = 10  # its subjects are cheap, and a narrow band is the harder test


def learning_curves(experiment: Experiment, workers: int | None, progress: bool) -> xr.Dataset:
    """Mean return and share of goals in bins of episodes, with 95% confidence intervals."""
    experiment = replace(experiment, keep=(), record=None)
    # With the same seed the two would walk the same paths, and the test would be empty.
    subjects = _ALGORITHM_SHARE * experiment.subjects
    independent = replace(as_algorithm(experiment), seed=experiment.seed ^ 1, subjects=subjects)
    curves = [_curves(run(x, workers, progress)) for x in (experiment, independent)]
    result = xr.concat(curves, "engine").assign_coords(engine=list(ENGINES))
    overlaps = [
        np.abs(result[name][0] - result[name][1]) <= result[f"{name}_margin"].sum("engine")
        for name in _MEASURES
    ]
    return stamp(
        result,
        "learning-curves",
        to_table(experiment),
        seed=experiment.seed,
        share_of_bands_that_overlap=float(np.mean(overlaps)),
    )


def _curves(result: xr.Dataset) -> xr.Dataset:
    n, width = result.sizes["subject"], max(1, result.sizes["episode"] // _BINS)
    binned = result[_MEASURES].astype(float).coarsen(episode=width, boundary="trim").mean()
    curves = xr.merge([mean_with_margin(binned[name], "subject", name) for name in _MEASURES])
    return curves.drop_attrs().assign(subjects=n)
