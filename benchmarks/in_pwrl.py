"""The product, through its public API: drawing the trials and checking the range are timed too."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from workload import Workload


def prepare(workload: Workload) -> Callable[[], np.ndarray]:
    replace(workload, trials=1).simulate("circuit")
    return lambda: workload.simulate("circuit")["final_q"].to_numpy()[..., 0]
