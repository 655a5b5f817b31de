"""Where each subject's times end, in a table that does not state its deadlines.

Given the slowest time, the others are as if a deadline had cut them off there. That holds whether
or not there was one, so every subject is given one, at a small cost in precision.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaln

_TAIL = 0.25  # the share of the times that is taken to fall off exponentially
_STRAYS = 0.02  # the most that may lie past a deadline, as a share of the times
_APART = 8  # times the mean of as many gaps below it, from which on a gap sets stray times apart
_CUT = np.geomspace(0.01, 1, 20)  # trials cut off for each that is left
_SOONER = 4.0  # the log likelihood ratio at which some blocks are believed to end sooner
_MOST_SPLITS = 24


def infer_deadlines(times: np.ndarray, subject: np.ndarray, block: np.ndarray) -> np.ndarray:
    """By trial. It is inf for a subject without times."""
    by_block = [x.dropna().to_numpy() for _, x in pd.Series(times).groupby(block)]
    seconds = np.full(len(by_block), np.inf)
    for _, own in pd.Series(block).groupby(subject):
        for blocks in _by_deadline(by_block, own.unique()):
            seconds[blocks] = _edge(_joined(by_block, blocks))
    return seconds[block]


def _edge(times: np.ndarray) -> float:
    """The slowest time that is no stray one."""
    return np.sort(times)[-1 - _count_strays(times)] if len(times) else np.inf


def most_strays(n_times: np.ndarray | int) -> np.ndarray:
    return np.ceil(_STRAYS * n_times).astype(int)


def _count_strays(times: np.ndarray) -> int:
    gaps = -np.diff(np.sort(times)[::-1])
    for n in range(min(int(most_strays(len(times))), len(gaps) - _APART), 0, -1):
        if gaps[n - 1] > _APART * gaps[n : n + _APART].mean() > 0:
            return n
    return 0


def _joined(times: Sequence[np.ndarray], blocks: np.ndarray) -> np.ndarray:
    return np.concatenate([times[x] for x in blocks])


def _looks_cut(times: np.ndarray) -> bool:
    """Whether the gaps between the slowest times are likelier if some more were cut off.

    In an exponential tail, each gap times the number of slower trials is exponential with one mean.
    """
    n_strays, n_cut = _count_strays(times), np.r_[0, _CUT * len(times)]
    gaps = -np.diff(np.sort(times)[::-1][n_strays : int(_TAIL * len(times))])
    if not gaps.sum():
        return False
    slower = n_cut[:, None] + n_strays + np.arange(1, len(gaps) + 1)
    return bool((np.log(slower).sum(-1) - len(gaps) * np.log(slower @ gaps)).argmax())


def _by_deadline(times: Sequence[np.ndarray], blocks: np.ndarray) -> Iterator[np.ndarray]:
    """One subject's blocks in sets, from the shortest deadline to the longest or none."""
    blocks = blocks[np.argsort([_edge(times[x]) for x in blocks], kind="stable")]
    while len(blocks) > 1:
        splits = np.unique(np.linspace(1, len(blocks) - 1, _MOST_SPLITS).round().astype(int))
        surprises = [
            _sooner(_joined(times, blocks[:n]), _joined(times, blocks[n:]))
            - _log_choose(len(blocks), n)
            for n in splits
        ]
        if max(surprises) < _SOONER:
            break
        shorter, blocks = np.split(blocks, [splits[np.argmax(surprises)]])
        yield shorter
    yield blocks


def _sooner(some: np.ndarray, others: np.ndarray) -> float:
    """Minus the log chance that the latest times, but for strays, all fell to the `others`.

    Blocks that are merely easier end sooner too, so the end must also look like a cut.
    """
    if not _looks_cut(some):
        return 0.0
    n_strays, n_later = _count_strays(some), int((others > _edge(some)).sum())
    ways = _log_choose(len(others), n_later) + _log_choose(len(some), n_strays)
    return _log_choose(len(some) + len(others), n_later + n_strays) - ways - n_strays


def _log_choose(n: int, k: int) -> float:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
