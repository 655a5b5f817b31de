"""Tell the user when a circuit has left the range in which it works."""

import logging
import threading
from collections import Counter

import numpy as np
import xarray as xr

from pwrl.circuit.backend.runner import Chunk
from pwrl.circuit.models.base import BaseCircuit
from pwrl.circuit.models.ideal import Circuit
from pwrl.errors import OperatingRangeError
from pwrl.learners.settings import Settings

_log = logging.getLogger("pwrl")


class RangeReport:
    """Counts the trials that are out of range by cause, or `refuses` the first of them."""

    def __init__(self, refuses: bool) -> None:
        self._refuses, self._lock = refuses, threading.Lock()
        self._causes: Counter[str] = Counter()
        self._n_trials = 0

    def add(self, chunk: Chunk, happened: np.ndarray | None) -> np.ndarray:
        """Return which of a chunk's trials are in range. Only those that `happened` count."""
        happened = np.ones(chunk.faults.shape, bool) if happened is None else happened
        failed = (chunk.faults >= 0) & happened
        if self._refuses and failed.any():
            trial, subject = np.argwhere(failed.T)[0]
            cause, remedy = chunk.reasons[chunk.faults[subject, trial]]
            raise OperatingRangeError(cause, remedy, chunk.subjects[subject], chunk.trials[trial])
        with self._lock:
            self._n_trials += int(happened.sum())
            for fault, count in zip(
                *np.unique(chunk.faults[failed], return_counts=True), strict=True
            ):
                self._causes[chunk.reasons[fault][0]] += int(count)
        return ~failed

    def attributes(self) -> dict[str, str]:
        if not self._causes:
            return {}
        count, cause = self._causes.total(), max(sorted(self._causes), key=self._causes.__getitem__)
        share = f"{count:,} of {self._n_trials:,} trials ({100 * count / self._n_trials:.3g}%)"
        return {"out_of_range": f"{share} left the operating range, most often as {cause}."}


def notify(result: xr.Dataset) -> xr.Dataset:
    if notice := result.attrs.get("out_of_range"):
        _log.warning(f"{notice} See in_range.")
    return result


def warn_if_sensitive(settings: Settings, circuit: BaseCircuit) -> None:
    """No single trial shows this fault: it is the algorithm that magnifies a settled error."""
    alpha = max(np.max(settings.alpha), np.max(settings.alpha_unrewarded))
    narrows = settings.reward_model != "normal" or settings.rule == "pwrl-variance"
    if isinstance(circuit, Circuit) and circuit.settle < 1000 and narrows and alpha > 0.95:
        _log.warning(
            "With alpha above 0.95, values and variances come so near their limits that PWRL "
            "magnifies the circuit's errors of 1e-7 many times. Set Circuit.settle to 1000 ms."
        )
