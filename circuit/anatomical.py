"""The anatomical layout: a NeuronGroup for each nucleus, Synapses for each projection."""

import brian2 as b2
import numpy as np

from pwrl.circuit.description import Population, Structure, substitute
from pwrl.circuit.pooling import Pooling, extract_poolings
from pwrl.circuit.wiring import Wiring


def wire_in_real_time(structure: Structure, values: dict[str, np.ndarray]) -> Wiring:
    """The anatomical network with its values set, ready for `network.run`."""
    periods = {name: int(x.item()) for name, x in values.items() if name.endswith("_steps")}
    wiring = Wiring(structure, values["step"].item() * b2.ms, periods)
    lay_out_anatomically(wiring)
    wiring.add_rules()
    wiring.assign(values)
    return wiring


def lay_out_anatomically(wiring: Wiring) -> None:
    structure = wiring.structure
    clock = b2.Clock(wiring.step, name="step_clock")
    slopes: dict[str, str] = {}
    afferents: list[tuple[str, str, Pooling]] = []
    for name, variable in structure.dynamic.items():
        drive, poolings = extract_poolings(structure, variable.drive, variable.scope)
        sources = [source for source in structure.mentioned(drive) if source in structure.dynamic]
        # A plain projection is a pooling of one term.
        inputs = {f"from_{x}": Pooling("total", x, variable.scope, variable.scope) for x in sources}
        inputs |= {pooling.name: pooling for pooling in poolings}
        afferents += [(name, received, pooling) for received, pooling in inputs.items()]

        slopes[name] = substitute(drive, {source: f"from_{source}" for source in sources})
        own, lines = "level", [f"{received} : 1" for received in inputs]
        if isinstance(variable, Population):
            own, lines = "rate", [*lines, "external : 1"]
            slopes[name] = f"(rectify({slopes[name]} + external) - rate) / {variable.tau}"
        model = "\n".join([f"d{own}/dt = {slopes[name]} : 1", *lines])
        wiring.homes[name] = (wiring.add_group(name, variable.scope, model, clock), own)
    wiring.add_stores()

    unsummed = [afferent for afferent in afferents if not _connect(wiring, *afferent, clock)]
    # Links come last, as Synapses would inherit those of the groups that they connect.
    for name, slope in slopes.items():
        wiring.link(wiring.homes[name][0], structure.dynamic[name].scope, slope)
    for name, received, pooling in unsummed:
        group = wiring.homes[name][0]
        terms = wiring.unroll(group, structure.dynamic[name].scope, pooling)
        group.run_regularly(
            f"{received} = {terms}", when="before_groups", name=f"{name}_{received}"
        )


def _connect(wiring: Wiring, target: str, received: str, pooling: Pooling, clock: b2.Clock) -> bool:
    """Compute a pooling with summed synapses, if it is a sum over a population."""
    structure = wiring.structure
    sources = [x for x in structure.mentioned(pooling.expression) if x in structure.dynamic]
    if pooling.operation != "total" or not sources:
        return False
    source, scope = sources[0], structure.dynamic[target].scope
    signal = substitute(pooling.expression, {source: f"{wiring.homes[source][1]}_pre"})

    # Each target unit gets a synapse from every term that converges on its pool.
    pool_of_term = structure.units(pooling.over, pooling.scope)
    terms, posts = np.nonzero(pool_of_term[:, None] == structure.units(scope, pooling.scope))
    pres = structure.units(pooling.over, structure.dynamic[source].scope)[terms]
    model = f"{received}_post = {signal} : 1 (summed)"
    name = f"{source}_to_{target}"
    if name in wiring.network:  # a source may project both channel by channel and diffusely
        name += "_pooled"
    synapses = wiring.add_synapses(name, source, target, model, pres, posts, clock)
    wiring.link(synapses, pooling.over, signal, terms)
    return True
