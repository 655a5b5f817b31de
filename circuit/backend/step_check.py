"""Whether the time step is too long for a circuit, from its Jacobian along one trial.

Euler's method multiplies a small disturbance by 1 + dt * rate in each step, for each eigenvalue
`rate`. Where the equations damp it and that factor does not, the result is the step's doing.
"""

import numpy as np

from pwrl.circuit.backend.linearisation import Linearisation, Values
from pwrl.circuit.backend.structure import Structure
from pwrl.circuit.description.expressions import channels

_GROUPS = 8  # a larger population is disturbed in so many interleaved groups of units
_HORIZON = 200  # steps over which an instability that comes and goes can build up


@np.errstate(all="ignore")
def find_unstable(s: Structure, values: Values, moments: Values, n_steps: int) -> str | None:
    """The variable that the step disturbs most, if it does.

    `moments` holds what changes within a trial, with a first axis of times, and `values` the rest.
    """
    if not s.slopes:
        return None
    sizes = [s.size(channels(s.scopes[name])) for name in s.slopes]
    n_moments, per_moment = len(moments["time"]), sum(sizes) * np.minimum(sizes, _GROUPS).sum()
    found, dt = [], values["dt"].item()
    n_batches = min(n_moments, n_moments * per_moment // 10**7 + 1)
    for some in np.array_split(range(n_moments), n_batches):
        linear = Linearisation(s, {**values, **{x: y[some] for x, y in moments.items()}}, _GROUPS)
        # Of the two sides of a threshold, the flatter one counts.
        down, up = (linear.tangent([0], side) for side in (-1, 1))
        tangent, step = np.where(abs(up) < abs(down), up, down), dt * linear.slopes
        # The secant over one step can leap a steep stretch.
        is_long = abs(step) > 1e-6 * np.maximum(1, abs(linear.state))
        secant = np.where(is_long[:, None], linear.secant(step, [0]), tangent)
        found.append(np.stack([tangent, secant], 1))
    jacobians = np.concatenate(found)
    by_kind = _excess(np.linalg.eigvals(jacobians), dt).max(-1)
    growth = by_kind.max(-1).clip(0)
    if max(np.mean(growth) * min(n_steps, _HORIZON), np.median(growth) * n_steps) <= 1:
        return None
    rates, modes = np.linalg.eig(jacobians[np.unravel_index(by_kind.argmax(), by_kind.shape)])
    return linear.owners[abs(modes[:, _excess(rates, dt).argmax()]).argmax()]


def _excess(rates: np.ndarray, dt: float) -> np.ndarray:
    """The logarithm of each factor that ought to be below 1."""
    factors = 1 + dt * rates
    # A disturbance that changes sign at each step must also die out soon.
    growth = np.log(abs(factors) + 1e-300) + 0.1 * (factors.real < 0)
    # Nor can a step follow what turns by over a radian in it, damped or not.
    return np.where((rates.real < 1e-9) | (abs(factors.imag) > 1), growth, 0)
