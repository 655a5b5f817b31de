"""How one subject's slopes change with its state: the Jacobians of a circuit, delay by delay.

They are taken by finite differences. Each disturbance has a place of its own on the subject axis,
and the last place has none. So what depends on no disturbance differs by exactly 0.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from pwrl.circuit.backend.structure import Structure
from pwrl.circuit.description.arithmetic import ELEMENTWISE, evaluate
from pwrl.circuit.description.expressions import join, tree_of

Values = Mapping[str, np.ndarray]

_FUNCTIONS: dict[str, Callable] = {
    **ELEMENTWISE,
    "pwrl_int": np.trunc,
    "pwrl_floor": np.floor,
    "pwrl_sign": np.sign,
    "pwrl_divide": np.divide,
    "pwrl_modulo": np.mod,
    **dict.fromkeys(("pwrl_white", "pwrl_hash"), lambda key, step: 0),
}


class Linearisation:
    """Round the state in `values`, without noise. A value can have a first axis of moments.

    A variable with more than `most` units is disturbed in so many interleaved groups, and `owners`
    has the variable of each group. A delayed signal has the value that is given,
    unless the state `is_steady`: then it has its source's.
    """

    def __init__(self, s: Structure, values: Values, most: int, is_steady: bool = False) -> None:
        self._s, self._values, self._is_steady = s, values, is_steady
        self._spread = cache(self._on_all_axes)
        self.delays = {x: float(np.max(values[y.steps] * values["dt"])) for x, y in s.lines.items()}
        self._state = {name: self._spread(name) for name in s.slopes}
        groups = {
            x: np.arange(y[0].size).reshape(y[0].shape) % most for x, y in self._state.items()
        }
        self.owners = [name for name, x in groups.items() for _ in range(x.max() + 1)]
        numbers = np.arange(len(self.owners) + 1)
        self._members = {x: y + self.owners.index(x) == numbers for x, y in groups.items()}
        self._here = self._interpreter(self._state)
        shut = [name for name, gate in s.gates.items() if not self._here(f"abs({gate})").any()]
        self._slopes = s.slopes | dict.fromkeys(shut, "0")

    @property
    def state(self) -> np.ndarray:
        """With the axes (moment, group), as are the `slopes`."""
        return self._by_group(self._state)[..., 0]

    @property
    def slopes(self) -> np.ndarray:
        return self._by_group({x: self._here(y) for x, y in self._slopes.items()})[..., 0]

    def value(self, name: str) -> np.ndarray:
        """Of a variable at the first moment, with the axes of its channels."""
        s = self._s
        return self._here(name)[0].reshape([s.sizes[x] for x in s.scopes[name] if x != "subject"])

    def throughout(self, times: np.ndarray) -> np.ndarray:
        """Each variable's mean slope at some times, if the state of one moment stays as it is."""
        state = {x: np.repeat(y, len(times), 0) for x, y in self._state.items()}
        return Linearisation(self._s, {**self._values, **state, "time": times}, 1, True).slopes

    def move(self, step: np.ndarray) -> None:
        """Add to the state of each group."""
        self._state = {
            x: y + (self._members[x][..., :-1] @ step)[..., None] for x, y in self._state.items()
        }
        self._here = self._interpreter(self._state)

    def tangent(self, delays: Collection[float], side: int = 1) -> np.ndarray:
        """On a threshold, it is that toward a higher state, or with a `side` of -1 a lower one."""
        return self.secant(side * 1e-6 * np.maximum(1, abs(self.state)), delays)

    @np.errstate(all="ignore")
    def secant(self, nudges: np.ndarray, delays: Collection[float]) -> np.ndarray:
        """The slopes' change with the state of some `delays` ago, by (moment, slope, cause)."""
        s = self._s
        spread = np.expand_dims(np.pad(nudges, ((0, 0), (0, 1))), tuple(range(1, len(s.sizes))))
        moved = {name: x + spread * self._members[name] for name, x in self._state.items()}
        held = {x: self._here(x) for x in s.lines if self.delays[x] not in delays}
        value = self._interpreter(moved, held)
        if 0 not in delays:
            arriving = {x: value(x) for x in s.lines if x not in held}
            value = self._interpreter(self._state, held | arriving)
        slopes = {name: np.atleast_1d(value(x)) for name, x in self._slopes.items()}
        change = self._by_group({name: x - x[..., -1:] for name, x in slopes.items()})
        ratios = change[..., :-1] / nudges[:, None]
        return np.where(np.isfinite(ratios), ratios, 0)

    def _by_group(self, arrays: Values) -> np.ndarray:
        """Means with the axes (moment, group, disturbance)."""
        means, n_causes = [], len(self.owners) + 1
        for name, array in arrays.items():
            member = self._members[name].reshape(-1, n_causes)
            shares = member.T[member.any(0)]
            whole = np.broadcast_to(array, (*self._state[name].shape[:-1], n_causes))
            flat = whole.reshape(len(whole), -1, n_causes)
            means.append(shares / shares.sum(1, keepdims=True) @ flat)
        return np.concatenate(means, 1)

    def _on_all_axes(self, name: str) -> np.ndarray:
        """The first subject's values, with an axis of moments and each axis of the structure."""
        s = self._s
        scope, axes = s.scopes[name], join(s.sizes)
        array = np.reshape(self._values[name], (-1, *s.shape(scope)))
        array = array[..., :1] if "subject" in scope else array
        return np.expand_dims(array, [1 + n for n, axis in enumerate(axes) if axis not in scope])

    def _interpreter(
        self, state: Values, lines: Values | None = None
    ) -> Callable[[str], np.ndarray]:
        """The value of any expression, given the state and some delayed signals."""
        s, is_steady = self._s, self._is_steady
        place = {axis: 1 + n for n, axis in enumerate(join(s.sizes))}
        known: dict[str, Any] = {**state, **(lines or {}), "pwrl_step": 1}
        follows = {x.target: x.expression for x in s.stepping if x.target in s.rates}
        follows |= {x: y.source for x, y in s.lines.items() if is_steady or not self.delays[x]}
        tables = {x: partial(_entry, self._values[x]) for x in s.tables if x in self._values}

        @cache
        def value(expression: str) -> np.ndarray:
            return evaluate(tree_of(expression), look_up, _FUNCTIONS | tables)

        def look_up(name: str) -> np.ndarray:
            if name not in known:
                known[name] = find(name)
            return np.asarray(known[name])

        def find(name: str) -> np.ndarray:
            if name in follows:
                return value(follows[name]) + np.zeros_like(self._spread(name))
            if name in s.aliases:
                own, theirs = (
                    [place[axis] for axis in s.scopes[x]] for x in (name, s.aliases[name])
                )
                return np.moveaxis(look_up(s.aliases[name]), theirs, own)
            if pooling := s.poolings.get(name):
                pooled = tuple(place[x] for x in pooling.over if x not in s.scopes[name])
                pool = np.sum if pooling.operation == "total" else np.min
                return pool(value(pooling.expression), pooled, keepdims=True)
            return self._spread(name)

        return value


def _entry(table: np.ndarray, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    return table[np.clip(row, 0, len(table) - 1).astype(int), column.astype(int)]
