"""Whether the time step is too long for a circuit, from its Jacobian along one trial.

Euler's method multiplies a small disturbance by 1 + dt * rate in each step, for each eigenvalue
`rate`. Where the equations damp it and that factor does not, the result is the step's doing.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from pwrl.circuit.backend.structure import EXTERNAL, Structure
from pwrl.circuit.description.arithmetic import ELEMENTWISE, evaluate
from pwrl.circuit.description.expressions import channels, join, tree_of

Values = Mapping[str, np.ndarray]

_GROUPS = 8  # a larger population is disturbed in so many interleaved groups of units
_HORIZON = 200  # steps over which an instability that comes and goes can build up
_FUNCTIONS: dict[str, Callable] = {
    **ELEMENTWISE,
    "pwrl_int": np.trunc,
    "pwrl_floor": np.floor,
    "pwrl_sign": np.sign,
    "pwrl_divide": np.divide,
    "pwrl_modulo": np.mod,
    "pwrl_white": lambda key, step: 0,
}


def find_unstable(s: Structure, values: Values, moments: Values, n_steps: int) -> str | None:
    """The variable that the step disturbs most, if it does.

    `moments` holds what changes within a trial, with a first axis of times, and `values` the rest.
    """
    if not s.slopes:
        return None
    sizes = [s.size(channels(s.scopes[name])) for name in s.slopes]
    n_moments, per_moment = len(moments["time"]), sum(sizes) * np.minimum(sizes, _GROUPS).sum()
    jacobians = []
    for some in np.array_split(
        range(n_moments), min(n_moments, n_moments * per_moment // 10**7 + 1)
    ):
        jacobian, owners = _jacobian(s, values, {name: x[some] for name, x in moments.items()})
        jacobians += [*np.where(np.isfinite(jacobian), jacobian, 0)]
    dt = values["dt"].item()
    growth = [max(_excess(np.linalg.eigvals(x), dt).max(), 0) for x in jacobians]
    if max(np.mean(growth) * min(n_steps, _HORIZON), np.median(growth) * n_steps) <= 1:
        return None
    rates, modes = np.linalg.eig(jacobians[np.argmax(growth)])
    return owners[abs(modes[:, _excess(rates, dt).argmax()]).argmax()]


def _excess(rates: np.ndarray, dt: float) -> np.ndarray:
    """The logarithm of each factor that ought to be below 1."""
    factors = 1 + dt * rates
    # A disturbance that changes sign at each step must also die out soon.
    growth = np.log(abs(factors) + 1e-300) + 0.1 * (factors.real < 0)
    return np.where(rates.real < 1e-9, growth, 0)


@np.errstate(all="ignore")
def _jacobian(s: Structure, values: Values, moments: Values) -> tuple[np.ndarray, list[str]]:
    """By finite differences, each variable in units of its nudge, which changes no eigenvalue.

    Each disturbance has a place of its own on the subject axis.
    """
    state = {name: _spread(s, name, moments[name]) for name in s.slopes}
    groups = {name: np.arange(x[0].size).reshape(x[0].shape) % _GROUPS for name, x in state.items()}
    owners = [name for name, x in groups.items() for _ in range(x.max() + 1)]
    members = {x: y + owners.index(x) == np.arange(len(owners)) for x, y in groups.items()}
    nudges = {name: 1e-6 * np.maximum(1, abs(x)) for name, x in state.items()}

    def averaged(name: str, array: np.ndarray) -> np.ndarray:
        """Over each group, with the axes (moment, group, disturbance)."""
        member = members[name].reshape(-1, len(owners))
        weights = member.T[member.any(0)]
        flat = np.broadcast_to(array, (len(state[name]), *members[name].shape))
        return weights / weights.sum(1, keepdims=True) @ flat.reshape(-1, *member.shape)

    def slopes(direction: int) -> np.ndarray:
        moved = {name: x + direction * nudges[name] * members[name] for name, x in state.items()}
        value = _interpreter(s, {**values, **moments}, moved)
        rates = [averaged(name, value(slope) / nudges[name]) for name, slope in s.slopes.items()]
        return np.concatenate(rates, 1)

    down, level, up = map(slopes, (-1, 0, 1))
    # Of the two sides of a threshold, the flatter one counts.
    return np.where(abs(up - level) < abs(level - down), up - level, level - down), owners


def _spread(s: Structure, name: str, array: np.ndarray) -> np.ndarray:
    """The first subject's values, with an axis of moments and each axis of the structure."""
    scope, axes = s.scopes[name], join(s.sizes)
    array = np.reshape(array, (-1, *s.shape(scope)))
    array = array[..., :1] if "subject" in scope else array
    array = array.transpose([0, *(1 + scope.index(axis) for axis in axes if axis in scope)])
    return np.expand_dims(array, [1 + n for n, axis in enumerate(axes) if axis not in scope])


def _interpreter(s: Structure, values: Values, state: Values) -> Callable[[str], np.ndarray]:
    place = {axis: 1 + n for n, axis in enumerate(join(s.sizes))}
    known = {**state, EXTERNAL: 0, "pwrl_step": 1}
    follows = {x.target: x.expression for x in s.stepping if x.target in s.rates}
    follows |= {name: line.source for name, line in s.lines.items() if not values[line.steps]}
    functions = _FUNCTIONS | {x: partial(_entry, values[x]) for x in s.tables if x in values}

    def value(expression: str) -> np.ndarray:
        return evaluate(tree_of(expression), look_up, functions)

    def look_up(name: str) -> np.ndarray:
        if name not in known:
            known[name] = find(name)
        return np.asarray(known[name])

    def find(name: str) -> np.ndarray:
        if name in follows:
            return value(follows[name]) + 0 * _spread(s, name, values[name])
        if name in s.aliases:
            own, theirs = ([place[axis] for axis in s.scopes[x]] for x in (name, s.aliases[name]))
            return np.moveaxis(look_up(s.aliases[name]), theirs, own)
        if pooling := s.poolings.get(name):
            pooled = tuple(place[x] for x in pooling.over if x not in s.scopes[name])
            pool = np.sum if pooling.operation == "total" else np.min
            return pool(value(pooling.expression), pooled, keepdims=True)
        return _spread(s, name, values[name])

    return value


def _entry(table: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    return table[np.clip(row, 0, len(table) - 1).astype(int), column.astype(int)]
