"""Random numbers addressed by subject, purpose and trial."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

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
        for row, subject in zip(draws, subjects, strict=True):
            key = (int(subject), zlib.crc32(purpose.encode()))
            bits = np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key))
            # The stream is a ring, so the negative trials of a warm-up lie at its far end.
            bits.advance(trials.start * math.prod(shape) % 2**128)
            np.random.Generator(bits).random(out=row)
        return np.maximum(draws, 2.0**-54, out=draws)

    def normal(
        self, purpose: str, subjects: Sequence[int], trials: range, *shape: int
    ) -> np.ndarray:
        """Draw standard normals by inversion, which uses exactly one uniform for each."""
        return ndtri(self.uniform(purpose, subjects, trials, *shape))


@dataclass(frozen=True)
class Party:
    """Some subjects of one seed, and their `places` among all that run side by side."""

    seed: int
    subjects: range
    places: slice


def batches(seeds: Sequence[int], subjects: range, width: int) -> Iterator[list[Party]]:
    """Deal the same subjects, once for each seed, into batches of at most `width`."""
    batch: list[Party] = []
    taken = 0
    for seed in seeds:
        waiting = subjects
        while own := waiting[: width - taken]:
            batch.append(Party(seed, own, slice(taken, taken + len(own))))
            waiting, taken = waiting[len(own) :], taken + len(own)
            if taken == width:
                yield batch
                batch, taken = [], 0
    if batch:
        yield batch


def side_by_side(parts: Iterable[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join the arrays of several parties along their subject axes."""
    first, *others = parts
    return {x: np.concatenate([part[x] for part in (first, *others)]) for x in first}
