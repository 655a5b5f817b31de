"""The text that stands round every script: its imports, a few functions, and the plot."""

import re
from collections.abc import Mapping

from pwrl.circuit.brian.text import wrapped

_OPENING = """\
\"""{title}

A rate network in Brian2, for one subject. Its equations are the model. What is done by rule stands
in the function `trials`, and `results` has the read-outs of each trial, with times in ms.
It needs Brian2 2.9 or later, and matplotlib. Brian2 2.9 itself needs a NumPy before 2.4.
\"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
{imports}

prefs.codegen.target = "numpy"  # "cython" runs faster, but first compiles for some minutes
defaultclock.dt = dt = {dt!r} * ms
seed({seed})
BrianLogger.suppress_name("resolution_conflict")  # a group may hold its own copy of a parameter

AXES = {sizes!r}  # every array has these axes, some of them of length 1
{numbers}
{pools}


def shape(*axes):
    return tuple(size if axis in axes else 1 for axis, size in AXES.items())


def read(group, variable="rate"):
    return group.state(variable)[:].reshape(channels[group]).copy()


def told(**units):
    \"""Declare the variables that `tell` sets.\"""
    return "".join(f"\\n{{name}} : {{unit}}" for name, unit in units.items())


def places(owner):
    \"""Where each unit lies on the axes: a synapse as its source does, or else as its target.\"""
    if isinstance(owner, NeuronGroup):
        return np.indices(channels[owner]).reshape(len(AXES), len(owner))
    pre, post = places(owner.source)[:, owner.i[:]], places(owner.target)[:, owner.j[:]]
    return np.where(np.array(channels[owner.source])[:, None] > 1, pre, post)


def tell(listeners={{}}, **values):
    \"""Set some variables, in each group and synapse that has them.\"""
    for name, value in values.items():
        if name not in listeners:
            owners = (x for x in network.objects if isinstance(x, (NeuronGroup, Synapses)))
            named = ((x, name + "_syn" * isinstance(x, Synapses)) for x in owners)
            listeners[name] = [(x, y, tuple(places(x))) for x, y in named if y in x.equations]
        for owner, variable, at in listeners[name]:
            owner.variables[variable].set_value(np.broadcast_to(value, shape(*AXES))[at])
"""
# Each is there only if the script uses the name before it.
_OPTIONAL = {
    "hair": "hair = 1e-6 * ms  # by which equal times can differ through rounding",
    "random": "random = np.random.default_rng({seed})",
    "euler_maruyama": """\
euler_maruyama = ExplicitStateUpdater("x_new = x + dt*f(x, t) + g(x, t)*dW", "multiplicative")
""",
    r"(?<!np\.)where": """\
where = Function(lambda test, a, b: np.where(test, a, b), arg_units=[1, None, "a"],
                 arg_names=["test", "a", "b"], return_unit=lambda test, a, b: a)
where.implementations.add_numpy_implementation(where.pyfunc, discard_units=True)
where.implementations.add_implementation(
    "cython", "cdef double where(double test, double a, double b): return a if test else b")
np.seterr(divide="ignore", invalid="ignore")  # as NumPy computes both branches""",
    "onsets": """
def onsets(duration):
    return dict(zip(duration, np.cumsum([0, *(x / ms for x in duration.values())]) * ms))
""",
    "refresh": """
def refresh():
    \"""Bring the rates up to date with what the groups have been told.\"""
    for group in channels:
        if group.subexpression_updater:
            group.subexpression_updater.run()
""",
    "axon": """
axons = {{}}


def axon(source, delay):
    \"""A group with the source's rate of some time ago. Brian2 cannot delay a summed variable.\"""
    group = NeuronGroup(len(source), f"rate : {{1 if is_dimensionless(source.rate[:]) else 'Hz'}}")
    channels[group] = channels[source]
    axons[group] = {{"source": source, "delay": delay, "spared": 0 * ms, "past": []}}
    return group


def conduct():
    for group, line in axons.items():
        now, past = line["source"].variables["rate"].get_value().copy(), line["past"]
        lag = round(np.max(line["delay"] - line["spared"]) / dt, 1)
        if not past:
            past += [now * (lag <= 0)] * (round(line["delay"] / dt) + 2)
        past[:] = [now, *past[:-1]]
        back = max(int(np.ceil(lag)), 1)
        group.variables["rate"].set_value(past[back] + (back - lag) * (past[back - 1] - past[back]))
""",
}
_PLOT = """
figure, axes = plt.subplots(rows := len(monitors) // 4 + 1, 4, figsize=(11, 2 * rows))
for ax, monitor in zip(axes.flat, monitors):
    ax.plot((monitor.t - monitor.t[0]) / ms, monitor.rate_.T)
    unit = "a.u." if is_dimensionless(monitor.rate) else "Hz"
    ax.set(title=monitor.source.name, xlabel="last trial (ms)", ylabel=f"rate ({{unit}})")
for ax in axes.flat[len(monitors) : {last}]:
    ax.remove()
{values}figure.tight_layout()
plt.show()
"""
_VALUES = """\
axes.flat[-1].plot([np.ravel(trial["q"]) for trial in results])
axes.flat[-1].set(title="learned values", xlabel="trial", ylabel="value")
"""
_POOLS = {"total": "sum", "least": "min", "greatest": "max", "argmax": "argmax", "argmin": "argmin"}
_FROM_BRIAN2 = """BrianLogger ExplicitStateUpdater Function Hz Network NetworkOperation NeuronGroup
    StateMonitor Synapses collect defaultclock is_dimensionless ms prefs seed"""


def around(body: str, title: str, sizes: Mapping[str, int], dt: float, seed: int) -> str:
    code = re.sub(r"#.*", "", body)
    helpers = [
        x.format(seed=seed) for name, x in _OPTIONAL.items() if re.search(rf"\b{name}\b", code)
    ]
    pools = {x: f"np.{y}" for x, y in _POOLS.items() if f"{x}(" in code}
    learns = "'q': " in code
    plot = _PLOT.format(last=-1 if learns else "", values=_VALUES * learns)
    needed = [
        x for x in _FROM_BRIAN2.split() if x[0] not in "EFH" or x in "".join([code, *helpers])
    ]
    axes = ", ".join(map(str.upper, sizes)) + "," * (len(sizes) == 1)
    opening = _OPENING.format(
        title=title,
        imports="\n".join(wrapped(f"from brian2 import ({', '.join(needed)})")),
        dt=dt,
        seed=seed,
        sizes=dict(sizes),
        numbers=f"{axes} = range({len(sizes)})",
        pools="".join(f"{x} = partial({y}, keepdims=True)\n" for x, y in pools.items()).rstrip(),
    )
    return "\n".join([opening, "", *helpers, body, plot])
