"""The fused layout: all the dynamics in one code object, which a compiler can vectorise.

Populations of the same scope share a NeuronGroup. Brian2 checks the units, discretises the
equations and translates them as usual; `templates/fused_step.cpp` adds only the loops, which
take all the time steps up to the next tick in one call.
"""

import brian2 as b2
from brian2.core.variables import Variables
from brian2.devices.cpp_standalone.codeobject import CPPStandaloneCodeObject
from brian2.groups.group import CodeRunner

from pwrl.circuit.description import Population, Scope, substitute
from pwrl.circuit.pooling import Pooling, extract_poolings
from pwrl.circuit.wiring import Wiring

_ACCUMULATE = {"total": ("0", "{0} + ({1})"), "least": ("1e300", "minimum({0}, {1})")}

Blocks = dict[str, tuple[Scope, str]]  # by name: the scope to loop over, and the abstract code


class _FusedCodeObject(CPPStandaloneCodeObject):
    templater = CPPStandaloneCodeObject.templater.derive("pwrl.circuit")


def lay_out_fused(wiring: Wiring) -> None:
    structure = wiring.structure
    equations: dict[Scope, dict[str, str]] = {}
    poolings: dict[str, Pooling] = {}
    for name, variable in structure.dynamic.items():
        slope, pooled = extract_poolings(structure, variable.drive, variable.scope)
        if isinstance(variable, Population):
            slope = f"(rectify({slope}) - {name}) / {variable.tau}"
        equations.setdefault(variable.scope, {})[name] = f"d{name}/dt = {slope} : 1"
        poolings |= {pooling.name: pooling for pooling in pooled}

    scopes = {name: variable.scope for name, variable in (structure.variables | poolings).items()}
    homes: dict[str, tuple[b2.Group, str]] = {}
    for scope in equations:
        names = [name for name in (*structure.dynamic, *poolings) if scopes[name] == scope]
        model = "\n".join(f"{name} : 1" for name in names)
        group = wiring.add_group(f"rates_per_{scope[0]}", scope, model, wiring.clocks["tick"])
        homes |= {name: (group, name) for name in names}
    wiring.homes |= homes
    wiring.add_stores()

    blocks = _pooling_blocks(list(poolings.values()))
    # Finer scopes first: they read the coarser ones, which must not have moved yet.
    for scope in sorted(equations, key=len, reverse=True):
        code = b2.euler(b2.Equations("\n".join(equations[scope].values())))
        blocks[f"advance_{scope[0]}"] = (scope, substitute(code, {"dt": "step"}))
    wiring.network.add(_step(wiring, blocks, scopes, written=list(homes)))


def _pooling_blocks(poolings: list[Pooling]) -> Blocks:
    blocks: Blocks = {}

    def extend(stage: str, scope: Scope, line: str) -> None:
        name = "_".join((stage, *scope))
        blocks[name] = (scope, f"{blocks[name][1]}\n{line}" if name in blocks else line)

    for pooling in poolings:
        extend("clear", pooling.scope, f"{pooling.name} = {_ACCUMULATE[pooling.operation][0]}")
    for pooling in poolings:
        combined = _ACCUMULATE[pooling.operation][1].format(pooling.name, pooling.expression)
        extend("pool", pooling.over, f"{pooling.name} = {combined}")
    return blocks


def _step(
    wiring: Wiring, blocks: Blocks, scopes: dict[str, Scope], written: list[str]
) -> CodeRunner:
    structure = wiring.structure
    code = {name: block_code for name, (_, block_code) in blocks.items()}
    used = dict.fromkeys([*written, *structure.mentioned("\n".join(code.values()))])
    indices = {
        scope: f"_{'_'.join(scope)}_unit" for scope in sorted({scopes[x] for x in used}) if scope
    }

    def array(name: str) -> str:
        group, variable = wiring.homes[name]
        return b2.get_device().get_array_name(group.variables[variable])

    runner = CodeRunner(
        wiring.network["protocol"],
        "fused_step",
        code,
        clock=wiring.clocks["tick"],
        when="groups",
        name="fused_step",
        codeobj_class=_FusedCodeObject,
        template_kwds={
            "loops": {name: scope for name, (scope, _) in blocks.items()},
            "sizes": structure.sizes,
            "indices": indices,
            "arrays": [
                (array(name), structure.size(scopes[name]), name in written)
                for name in used
                if scopes[name]
            ],
        },
    )
    runner.variables = Variables(runner)
    for index in indices.values():
        runner.variables.add_auxiliary_variable(index, dtype=int)
        runner.variables[index].unique = True  # the template's loops fix the order of writes
    for name in used:
        runner.variables.add_reference(name, *wiring.homes[name], indices.get(scopes[name], "0"))
    return runner
