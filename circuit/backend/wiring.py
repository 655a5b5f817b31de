"""The Brian2 objects of one structure, and where each variable lives among them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import brian2 as b2
import numpy as np

from pwrl.circuit.backend.functions import functions
from pwrl.circuit.backend.structure import Quantity, Structure
from pwrl.circuit.description.expressions import Scope, substitute
from pwrl.circuit.description.parts import NOISE_TAU

# Brian2's own Euler method refuses noise whose size depends on the state.
_EULER = b2.ExplicitStateUpdater("x_new = x + dt*f(x, t) + g(x, t)*dW", "multiplicative")


def label(name: str) -> str:
    """A variable's name in the rules, where it can clash with none of Brian2's or of C++'s."""
    return f"pwrl_v_{name}"


def _integrate(equations: b2.Equations, variables: Any = None, method_options: Any = None) -> str:
    """The Euler-Maruyama method, with draws that follow the seed alone, and the circuit's dt."""
    code = (_EULER if equations.is_stochastic else b2.euler)(equations, variables)
    code = re.sub(r"^(xi_\w+) = (.*)randn\(\)", r"\1 = \2pwrl_\1", code, flags=re.MULTILINE)
    return substitute(code, {"dt": "pwrl_dt"})


class Wiring:
    """Houses for the variables; the anatomical layout adds what changes them."""

    def __init__(self, structure: Structure, step: b2.Quantity) -> None:
        self.structure, self.step = structure, step
        self.network = b2.Network(name="pwrl_network")
        self.clock = b2.Clock(step, name="pwrl_step_clock")
        self.homes: dict[str, tuple[b2.Group, str]] = {}
        self.in_hz: set[str] = set()  # the rules know these as plain numbers
        self.stores: dict[Scope, b2.Group] = {}
        self.tables = {
            name: b2.TimedArray(np.zeros(shape), dt=step, name=label(name))
            for name, shape in structure.tables.items()
        }
        # Cython would take minutes to compile this many small objects.
        is_runtime = isinstance(b2.get_device(), b2.devices.RuntimeDevice)
        tables = {label(name): table for name, table in self.tables.items()}
        constants = {"pwrl_step": step, "tau_synapse": NOISE_TAU * b2.ms, "hair": 1e-6 * b2.ms}
        self.options = {
            "namespace": functions() | tables | constants,
            "codeobj_class": b2.NumpyCodeObject if is_runtime else None,
        }

    def add_group(self, name: str, scope: Scope, lines: Iterable[str]) -> b2.NeuronGroup:
        size, options = self.structure.size(scope), self.options | {"dtype": np.float64}
        model = "\n".join(lines)
        group = b2.NeuronGroup(size, model, _integrate, clock=self.clock, name=name, **options)
        self.network.add(group)
        return group

    def add_synapses(
        self, name: str, ends: Iterable[b2.Group], lines: Iterable[str], pres: Any, posts: Any
    ) -> b2.Synapses:
        options = self.options | {"dtype": np.float64}
        while name in self.network:
            name += "_synapses"
        synapses = b2.Synapses(*ends, "\n".join(lines), clock=self.clock, name=name, **options)
        synapses.connect(i=pres, j=posts)
        self.network.add(synapses)
        return synapses

    def add_stores(self) -> None:
        """House the variables that have no home yet, with a group for each scope."""
        structure = self.structure
        homeless = [x for x in structure.scopes if x not in self.homes | structure.aliases]
        for scope in dict.fromkeys(structure.scopes.values()):
            names = [name for name in homeless if structure.scopes[name] == scope]
            model = (f"{label(x)} : 1{'' if scope else ' (shared)'}" for x in names)
            self.stores[scope] = store = self.add_group(
                "_".join(("pwrl_per", *scope)), scope, model
            )
            self.homes |= {name: (store, label(name)) for name in names}
        self.homes |= {alias: self.homes[source] for alias, source in structure.aliases.items()}
        self.in_hz |= {alias for alias, source in structure.aliases.items() if source in self.in_hz}

    def link(self, group: b2.Group, positions: Mapping[str, Any], expression: str) -> str:
        """Give a group the variables that an expression names; return it as the group reads it.

        `positions` says where the group's units lie on each axis. A single number picks one place
        on an axis for them all.
        """
        s, spellings = self.structure, {name: label(name) for name in self.tables}
        for name in s.mentioned(expression):
            scope = s.scopes[name]
            picked = "".join(f"__{x}{positions[x]}" for x in scope if not np.ndim(positions[x]))
            index, own = f"_{'_'.join(scope)}{picked}_index", label(name) + picked
            units = np.broadcast_to(s.units(scope, positions), len(group)).astype(np.int32)
            if not scope or (np.array_equal(units, range(s.size(scope))) and not picked):
                index = "_idx" if scope else "0"
            elif index not in group.variables:
                options = {"dtype": np.int32, "constant": True, "read_only": True}
                group.variables.add_array(index, len(units), values=units, **options)
            if own not in group.variables:
                group.variables.add_reference(own, *self.homes[name], index)
            spellings[name] = f"({own} / Hz)" if name in self.in_hz else own
        return substitute(expression, spellings)

    def give(
        self, group: b2.Group, positions: Mapping[str, Any], given: Mapping[str, Quantity]
    ) -> None:
        """Let a group's equations use some expressions by name, with their units."""
        for name, (expression, powers) in given.items():
            factors = [
                f"{x}**{n:g}".removesuffix("**1")
                for x, n in zip(("ms", "Hz"), powers, strict=True)
                if n
            ]
            text = " * ".join([f"({self.link(group, positions, expression)})", *factors])
            unit = b2.second ** (powers[0] - powers[1])
            group.variables.add_subexpression(name, text, b2.get_dimensions(unit), np.float64)

    def assign(self, values: dict[str, np.ndarray]) -> None:
        for name, value in values.items():
            if name in self.tables:
                self.tables[name].values[: len(value)] = value
            else:
                group, variable = self.homes[name]
                group.variables[variable].set_value(np.ravel(value))
