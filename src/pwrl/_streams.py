"""Random numbers addressed by subject, purpose and trial."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

MAX_SEED = 2**63 - 1  # what a NetCDF attribute holds


@dataclass(frozen=True)
class Streams:
    """One stream per subject and purpose, any stretch of which can be read by itself.

    So a draw depends neither on the engine nor on how subjects and trials are split up.
    """

    seed: int

    def uniform(
        self, purpose: str, subjects: Sequence[int], trials: range, *shape: int
    ) -> np.ndarray:
        """Draw from (0, 1), with axes (subject, trial, *shape)."""
        draws = np.empty((len(subjects), len(trials), *shape))
        generator = np.random.Generator(bits := np.random.PCG64(0))
        # The stream is a ring, so the negative trials of a warm-up lie at its far end.
        skipped = trials.start * math.prod(shape) % 2**128
        for row, subject in zip(draws, subjects, strict=True):
            bits.state = _first_state(self.seed, int(subject), purpose)
            bits.advance(skipped)
            generator.random(out=row)
        return np.maximum(draws, 2.0**-54, out=draws)

    def normal(
        self, purpose: str, subjects: Sequence[int], trials: range, *shape: int
    ) -> np.ndarray:
        """Draw standard normals by inversion, which uses exactly one uniform for each."""
        return ndtri(self.uniform(purpose, subjects, trials, *shape))


@lru_cache(maxsize=8192)  # seeding takes longer than drawing a chunk of trials
def _first_state(seed: int, subject: int, purpose: str) -> Any:
    key = (subject, zlib.crc32(purpose.encode()))
    return np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)).state


@dataclass(frozen=True)
class Cohort:
    """Some subjects of one seed, and their `places` among all that run side by side."""

    seed: int
    subjects: range
    places: slice


def batches(seeds: Sequence[int], subjects: range, width: int) -> Iterator[list[Cohort]]:
    """Deal the same subjects, once for each seed, into batches of at most `width`."""
    batch: list[Cohort] = []
    taken = 0
    for seed in seeds:
        waiting = subjects
        while own := waiting[: width - taken]:
            batch.append(Cohort(seed, own, slice(taken, taken + len(own))))
            waiting, taken = waiting[len(own) :], taken + len(own)
            if taken == width:
                yield batch
                batch, taken = [], 0
    if batch:
        yield batch


def side_by_side(parts: Iterable[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join the arrays of several cohorts along their subject axes."""
    first, *others = parts
    return {x: np.concatenate([part[x] for part in (first, *others)]) for x in first}
