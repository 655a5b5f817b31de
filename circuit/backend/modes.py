"""The modes of a linear system with delays: dx/dt is the sum of A[delay] x(t - delay).

The past of each variable is held at Chebyshev points, which makes the system an ordinary one whose
leading eigenvalues converge faster than any power of their number.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebvander

from pwrl.circuit.description.graphs import cycles
from pwrl.errors import InputError

_SPARE_POINTS = 16  # beyond one for each radian that the quickest growing mode can turn
_LARGEST = 3000  # variables of the ordinary system

Jacobians = Mapping[float, np.ndarray]  # by delay in ms, with 0 among them


class Mode(NamedTuple):
    """It goes as exp(rate * t), with t in ms, in the variables of one feedback loop."""

    rate: complex
    variables: np.ndarray


def modes(jacobians: Jacobians) -> list[Mode]:
    """The quickest-growing first. A conjugate pair is given once, at its positive frequency."""
    loops, found = cycles(np.any([x != 0 for x in jacobians.values()], 0)), list[Mode]()
    for own in (np.flatnonzero(loops == x) for x in np.unique(loops)):
        within = {delay: x[np.ix_(own, own)] for delay, x in jacobians.items()}
        found += (Mode(rate, own) for rate in _rates(within))
    return sorted(found, key=lambda mode: -mode.rate.real)


def participation(jacobians: Jacobians, mode: Mode, owners: np.ndarray) -> np.ndarray:
    """Each owner's share in a mode: how far it both moves in the mode and can excite it.

    That product depends on no variable's unit. `owners` has the number of each variable's.
    """
    own = np.ix_(mode.variables, mode.variables)
    response = sum(x[own] * np.exp(-mode.rate * delay) for delay, x in jacobians.items())
    left, _, right = np.linalg.svd(mode.rate * np.eye(len(mode.variables)) - response)
    excites, moves = (
        np.bincount(owners[mode.variables], abs(x) ** 2, owners.max() + 1)
        for x in (left[:, -1], right[-1])
    )
    return np.sqrt(excites * moves) / np.sqrt(excites * moves).sum()


def _rates(jacobians: Jacobians) -> Iterator[complex]:
    n = len(jacobians[0])
    longest = np.max([delay * x.any(0) for delay, x in jacobians.items()], 0)  # of each variable
    # No mode that grows has a larger rate than this.
    quickest = abs(np.linalg.eigvals(sum(map(abs, jacobians.values())))).max()
    counts = np.ceil(quickest * longest).astype(int) + _SPARE_POINTS
    counts[longest == 0] = 0
    if (size := n + counts.sum()) > _LARGEST:
        raise InputError(
            f"A feedback loop with its delays takes {size:,} variables, and the limit is "
            f"{_LARGEST:,}. Use fewer channels or shorter delays."
        )
    generator = np.pad(jacobians[0], (0, size - n))
    for variable in np.flatnonzero(counts):
        count = counts[variable]
        past = n + counts[:variable].sum() + np.arange(count)
        columns = [variable, *past]
        points = np.cos(np.linspace(0, np.pi, count + 1))  # from now, at 1, back to -1
        to_series = np.linalg.inv(chebvander(points, count))
        derivative = chebvander(points[1:], count - 1) @ chebder(to_series)
        generator[np.ix_(past, columns)] = derivative * 2 / longest[variable]
        for delay, matrix in jacobians.items():
            if 0 < delay <= longest[variable]:
                then = chebvander(1 - 2 * delay / longest[variable], count) @ to_series
                generator[:n, columns] += matrix[:, [variable]] * then
    # Quicker eigenvalues belong to the points, and not to the system.
    resolved = min(
        ((x - _SPARE_POINTS / 2) / y for x, y in zip(counts, longest, strict=True) if y),
        default=np.inf,
    )
    for rate in np.linalg.eigvals(generator).astype(complex):
        is_real = abs(rate.imag) <= 1e-5 * abs(rate)
        if (is_real or rate.imag > 0) and abs(rate) <= resolved:
            yield complex(rate.real) if is_real else rate
