"""Each engine driving by itself in the gridworld, compared as distributions over subjects."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from pwrl.experiments.comparison import as_algorithm
from pwrl.experiments.config import to_table
from pwrl.experiments.experiment import ENGINES, Experiment
from pwrl.experiments.results import stamp
from pwrl.experiments.simulation import run

_BINS = 10


def learning_curves(experiment: Experiment, workers: int | None, progress: bool) -> xr.Dataset:
    """Mean return and share of goals in bins of episodes, with 95% confidence intervals."""
    experiment = replace(experiment, keep=(), record=None)
    # With the same seed the two would walk the same paths, and the test would be empty.
    independent = replace(as_algorithm(experiment), seed=experiment.seed ^ 1)
    measures = ["episode_return", "reached_goal"]
    runs = [run(x, workers, progress)[measures].astype(float) for x in (experiment, independent)]
    both = xr.concat(runs, "engine").assign_coords(engine=list(ENGINES))
    binned = both.coarsen(episode=max(1, both.sizes["episode"] // _BINS), boundary="trim").mean()

    result, n = binned.mean("subject"), experiment.subjects
    overlaps = []
    for name in measures:
        margin = stdtrit(n - 1, 0.975) * binned[name].std("subject", ddof=1) / np.sqrt(n)
        result[f"{name}_margin"] = margin
        overlaps.append(np.abs(result[name][0] - result[name][1]) <= margin.sum("engine"))
    return stamp(
        result,
        "learning-curves",
        to_table(experiment),
        seed=experiment.seed,
        subjects=n,
        share_of_bands_that_overlap=float(np.mean(overlaps)),
    )
