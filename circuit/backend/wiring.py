"""The Brian2 objects of one structure, and where each variable lives among them."""

from collections.abc import Iterable

import brian2 as b2
import numpy as np

from pwrl.circuit.backend.functions import functions
from pwrl.circuit.backend.structure import Structure
from pwrl.circuit.description.expressions import Scope, substitute


def label(name: str) -> str:
    """A variable's name in Brian2, where no user's name can then clash with Brian2's or C++'s."""
    return f"v_{name}"


def spell(structure: Structure, expression: str) -> str:
    """An expression with the names that Brian2 knows."""
    names = (*structure.mentioned(expression), *structure.tables)
    return substitute(expression, {name: label(name) for name in names})


class Wiring:
    """Houses for the variables; the anatomical layout adds what changes them."""

    def __init__(self, structure: Structure, step: b2.Quantity) -> None:
        self.structure, self.step = structure, step
        self.network = b2.Network(name="pwrl_network")
        self.clock = b2.Clock(step, name="pwrl_step_clock")
        self.homes: dict[str, tuple[b2.Group, str]] = {}
        self.stores: dict[Scope, b2.Group] = {}
        self.tables = {
            name: b2.TimedArray(np.zeros(shape), dt=step, name=label(name))
            for name, shape in structure.tables.items()
        }
        # Cython would take minutes to compile this many small objects.
        is_runtime = isinstance(b2.get_device(), b2.devices.RuntimeDevice)
        tables = {label(name): table for name, table in self.tables.items()}
        self.options = {
            "namespace": functions() | tables | {"pwrl_step": step},
            "codeobj_class": b2.NumpyCodeObject if is_runtime else None,
        }

    def add_group(self, name: str, scope: Scope, model: str) -> b2.NeuronGroup:
        size, options = self.structure.size(scope), self.options | {"dtype": np.float64}
        group = b2.NeuronGroup(size, model, method="euler", clock=self.clock, name=name, **options)
        self.network.add(group)
        return group

    def add_synapses(
        self, name: str, ends: Iterable[b2.Group], model: str, pres: np.ndarray, posts: np.ndarray
    ) -> b2.Synapses:
        options = self.options | {"dtype": np.float64}
        synapses = b2.Synapses(*ends, model, clock=self.clock, name=name, **options)
        synapses.connect(i=pres, j=posts)
        self.network.add(synapses)
        return synapses

    def add_stores(self) -> None:
        """House the variables that have no home yet, with a group for each scope."""
        structure = self.structure
        homeless = [x for x in structure.scopes if x not in self.homes | structure.aliases]
        for scope in dict.fromkeys(structure.scopes.values()):
            names = [name for name in homeless if structure.scopes[name] == scope]
            model = "\n".join(f"{label(x)} : 1{'' if scope else ' (shared)'}" for x in names)
            self.stores[scope] = store = self.add_group(
                "_".join(("pwrl_per", *scope)), scope, model
            )
            self.homes |= {name: (store, label(name)) for name in names}
        self.homes |= {alias: self.homes[source] for alias, source in structure.aliases.items()}

    def assign(self, values: dict[str, np.ndarray]) -> None:
        for name, value in values.items():
            if name in self.tables:
                self.tables[name].values[: len(value)] = value
            else:
                group, variable = self.homes[name]
                group.variables[variable].set_value(np.ravel(value))
