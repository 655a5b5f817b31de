"""Rows of the scorecard, as statistics to which a circuit is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pwrl.errors import InputError
from pwrl.experiments.fitting.moments import Model, Target
from pwrl.experiments.measures.finding import Finding
from pwrl.experiments.scorecard.lab import Lab
from pwrl.experiments.workflows.score import chosen_rows, score


@dataclass(frozen=True)
class RowsTarget(Target):
    """A row's range is taken for a 95% interval round its middle. There is only one unit."""

    own: Sequence[Finding]

    def simulate(self, model: Model, seed: int) -> np.ndarray:
        names = self.statistics["panel"].tolist()
        card = score(model["circuit"], findings=self.own, only=names, controls=False, seed=seed)
        for name, note in zip(names, card["note"].to_numpy(), strict=True):
            if note:
                raise InputError(f"For the row {name!r}, the circuit {note}. Narrow the ranges.")
        return card["value"].to_numpy()[None]

    def check(self, model: Model) -> None:
        Lab(model["circuit"]).check()

    def resampled(self, counts: np.ndarray, random: np.random.Generator) -> Self:
        return replace(self, observed=random.normal(self.observed, 1 / np.diag(self.whitening)))

    def margin(self, fitted: np.ndarray) -> np.ndarray:
        return 1.96 / np.diag(self.whitening)


def of_rows(listed: Sequence[str | Finding]) -> RowsTarget:
    own = [x for x in listed if isinstance(x, Finding)]
    rows = chosen_rows(own, [x.name if isinstance(x, Finding) else x for x in listed])
    for row in rows:
        if row.low is None or row.high is None:
            raise InputError(f"The row {row.name!r} has only a direction to fit to. Leave it out.")
    low, high = np.array([[(row.low, row.high)] for row in rows], float).T
    statistics = pd.DataFrame({"panel": [row.name for row in rows], "x": np.nan})
    whitening = np.diagflat(2 * 1.96 / (high - low))
    return RowsTarget(statistics, (low + high) / 2, np.ones(1), np.zeros(1, int), whitening, own)
