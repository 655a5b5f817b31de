"""Where a circuit rests in the first phase of its trials, and its modes round that state."""

from dataclasses import dataclass

import numpy as np

from pwrl.circuit.backend.linearisation import Linearisation, Values
from pwrl.circuit.backend.lowering import Lowering
from pwrl.circuit.backend.modes import Jacobians, modes, participation
from pwrl.circuit.description.expressions import channels
from pwrl.circuit.description.graphs import cycles
from pwrl.circuit.description.influence import sources
from pwrl.circuit.description.internal import WhiteNoise
from pwrl.circuit.description.parts import Latch, Population, Trace
from pwrl.errors import InputError

MOST_VARIABLES = 1000
_TIMES = 500  # at which the drives must be the same
_ATTEMPTS = 200


@dataclass(frozen=True)
class Rest:
    """`rates` are by population, with their channels in the order of storage.

    `modes` are complex rates per ms, and `shares` has each one's participation of the `parts`.
    """

    rates: dict[str, np.ndarray]
    modes: list[complex]
    parts: list[str]
    shares: np.ndarray


def require_linearisable(lowering: Lowering) -> None:
    s, d = lowering.structure, lowering.description
    heard = sources(d, d.all(Population), lambda x: getattr(x, "every", True))
    for latch in (x for x in d.all(Latch).values() if x.every and x.name in heard):
        read = (d.named[x] for x in sources(d, [latch.name], lambda x: getattr(x, "every", True)))
        if latch.at in ("start", d.phases[0]) and any(
            isinstance(x, Population | Trace) for x in read
        ):
            raise InputError(
                f"The {latch} samples the circuit again and again, as `when` does, so there are no "
                "linear modes. Leave it out, or simulate a FreeRun."
            )
    if not 0 < (n := sum(s.size(channels(s.scopes[x])) for x in s.slopes)) <= MOST_VARIABLES:
        raise InputError(
            f"The circuit has {n:,} variables, and this analysis takes from 1 to "
            f"{MOST_VARIABLES:,}. Give it populations with fewer channels."
        )


@np.errstate(all="ignore")
def analyse_rest(lowering: Lowering, values: Values, moments: Values, n_modes: int) -> Rest:
    """`moments` are samples of a run of that phase, and the search starts from their late mean.

    If the leading `n_modes` have no rhythm among them, the leading rhythm follows them.
    """
    d, linear = lowering.description, _near_rest(lowering, values, moments)
    parts = [*d.all(Population), *d.all(Trace)]
    owners = np.array([parts.index(x.partition("__")[0]) for x in linear.owners])
    is_cell = np.array([not x.endswith("__noise") for x in linear.owners])
    is_cell &= owners < len(d.all(Population))
    _settle(linear, is_cell, [parts[x] for x in owners])
    _require_steady(linear, lowering, moments["time"][-1].item())
    jacobians: Jacobians = {x: linear.tangent([x])[0] for x in {0.0, *linear.delays.values()}}
    # A trace that only watches the circuit has a mode of its own, which says nothing about that.
    found = [x for x in modes(jacobians) if is_cell[x.variables].any() or x.rate.real > 0]
    leading = found[:n_modes]
    if not any(x.rate.imag for x in leading):
        leading += [x for x in found if x.rate.imag][:1]
    shares = np.reshape([participation(jacobians, x, owners) for x in leading], (-1, len(parts)))
    rates = {name: linear.value(name) for name in d.all(Population)}
    return Rest(rates, [x.rate for x in leading], parts, shares)


def _near_rest(lowering: Lowering, values: Values, moments: Values) -> Linearisation:
    s, d, late = lowering.structure, lowering.description, slice(len(moments["time"]) // 2, None)
    given = {**values, **{name: x[-1] for name, x in moments.items()}}
    given |= {name: moments[name][late].mean(0) for name in s.slopes}
    given |= {name: 0 * given[name] for name in d.all(WhiteNoise)}
    given |= {x: 0 * given[x] for x in s.slopes if x.endswith("__noise")}
    # These are the equations as written, without what the method of integration adds.
    given |= {f"{name}__tau": np.array(x.tau) for name, x in d.all(Population).items()}
    return Linearisation(s, given, MOST_VARIABLES, is_steady=True)


def _require_steady(linear: Linearisation, lowering: Lowering, end: float) -> None:
    d, names = lowering.description, [x.partition("__")[0] for x in lowering.structure.slopes]
    times = d.dt * np.unique(np.linspace(0, end / d.dt, _TIMES).round())
    changes = np.ptp(linear.throughout(times), 0) > 1e-7 * max(1, abs(linear.state).max())
    if moved := [x for x in np.compress(changes, names).tolist() if x in d.all(Population)]:
        raise InputError(
            f"What drives {moved[0]!r} changes with time, so it has no resting state. Leave out "
            "any `window` or `waveform`, or simulate a FreeRun."
        )


def _settle(linear: Linearisation, is_cell: np.ndarray, names: list[str]) -> None:
    """Implicit Euler steps that lengthen into Newton's, which also find a state that is unstable.

    A trace that is in no feedback loop may go on counting, so it keeps its value.
    """
    step, before = 10.0, np.inf
    for _ in range(_ATTEMPTS):
        jacobian, slopes = linear.tangent([0, *linear.delays.values()])[0], linear.slopes[0]
        loops = cycles(jacobian != 0)
        moves = is_cell | (np.bincount(loops)[loops] > 1) | (jacobian.diagonal() != 0)
        errors = np.where(moves, abs(slopes) / np.maximum(1, abs(linear.state[0])), 0)
        if not (error := errors.max()) > 1e-11:
            break
        step = np.clip(step * (10 if error < before else 0.2), 1e-3, 1e9)
        change, inner = np.zeros(len(moves)), np.ix_(moves, moves)
        change[moves] = np.linalg.lstsq(
            np.eye(moves.sum()) / step - jacobian[inner], slopes[moves], None
        )[0]
        linear.move(change)
        before = error
    if not error <= 1e-9 or abs(linear.state).max() > 1e9:
        raise InputError(
            f"No resting state was found, as {names[np.nan_to_num(errors, nan=np.inf).argmax()]!r} "
            "keeps changing. Give it a leak, a ceiling or weaker excitation."
        )
