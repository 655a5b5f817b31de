"""The fused program gives what real Brian2 groups and synapses give on the numpy target."""

from dataclasses import replace

import numpy as np
import pytest

import pwrl
from networks import BARE, CHOICES, WARMED_UP, draw_network, with_events
from pwrl.circuit import (
    Parameter,
    Population,
    Projection,
    Readout,
)
from pwrl.circuit.description.expressions import FUNCTIONS

SEEDS = (1, 4)
AWKWARD = (0, 1, -1, 0.1, -2.5, 49, 147, 98, 3, 1e10, -1e10, 800, -800, 1e-200, 1e200)
NUMBERS = [Parameter(f"p{n}", value) for n, value in enumerate(AWKWARD)]
FORMS = [
    *(f"{name}({', '.join(['{}'] * arity)})" for name, arity in FUNCTIONS.items()),
    *(
        f"({{}} {x} {{}})"
        for x in ("+", "-", "*", "/", "%", "**", "<", "<=", "==", "!=", "and", "or")
    ),
    "(not {})",
    "floor({} / {})",
]


def assert_layouts_agree(task, circuit, tolerance=1e-9, **options):
    fused, judge = (
        pwrl.simulate(task, circuit=replace(circuit, target=x), **options)
        for x in ("auto", "numpy")
    )
    for name in fused:
        part = pwrl.describe(task, circuit=circuit).get(name.removesuffix("_rate"))
        own, theirs = (x[name].astype(float) for x in (fused, judge))
        np.testing.assert_allclose(own, theirs, tolerance, tolerance, err_msg=f"{name}: {part!r}")
    return fused


def test_every_function_of_awkward_numbers(random):
    def fill(form, leaves):
        return form.format(*random.choice(leaves, form.count("{}")))

    names = [x.name for x in NUMBERS]
    parts = []
    for n, form in enumerate(FORMS):
        # Guarded as a user would, so that some are hidden on purpose and others must show.
        outer = random.choice(["{0}", "rectify({0})", "minimum({0}, 5)", "maximum(-5, {0})"])
        parts.append(Readout(f"held{n}", outer.format(fill(form, names))))
        moving = outer.format(fill(form, [*names, *["time"] * 8]))
        parts.append(Population(f"driven{n}", 1, f"minimum(5 + {moving}, 1e100)", channels=1))
    pooled = [Parameter("pair", random.choice(AWKWARD, 2), channels="state")]
    pooled += [Readout(f"{x}_root", f"{x}(sqrt(pair))") for x in ("total", "least")]
    circuit = BARE.add(*NUMBERS, *parts, *pooled)
    assert_layouts_agree(pwrl.Bandit(trials=1), circuit, record=pwrl.Recording(interval=1))


def test_an_undefined_value_shows_even_in_the_last_read_out_of_a_run():
    pair = Parameter("pair", [-1, 4], channels="state")
    circuit = BARE.add(pair, Readout("root", "least(sqrt(pair))"))
    result = pwrl.simulate(pwrl.Bandit(trials=1), circuit=circuit)
    assert np.isnan(result.root).all()
    assert not result.in_range.any()


def test_a_random_network(random):
    record = pwrl.Recording([0, 2], interval=1)
    changes = [pwrl.Scale("unit2", 0.5, trials=[2]), pwrl.Noise("unit3", 0.2, trials=[1, 2])]
    result = assert_layouts_agree(
        pwrl.Bandit(trials=3), draw_network(random), 1e-7, record=record, interventions=changes
    )
    assert result.unit4_rate.std() > 0


def test_a_random_network_whose_phases_end_on_events(random):
    changes = [
        pwrl.Stimulate("unit1", 2, phase="late", window=(3, 15)),
        pwrl.Delay("feed", 9, trials=[1]),
    ]
    circuit = with_events(draw_network(random), random)
    circuit = circuit.add(Projection("ramp", "unit0", 0.3, delay=4, name="feed"))
    record = pwrl.Recording([0, 2], interval=2)
    result = assert_layouts_agree(
        pwrl.Bandit(trials=4), circuit, 1e-7, record=record, interventions=changes, subjects=9
    )
    assert (result.onset.sel(phase="late").std(["subject", "trial"]) > 1).all()


def test_the_physiological_circuit_with_its_homeostasis():
    task, record = pwrl.Bandit(trials=1), pwrl.Recording([0], interval=10)
    tuned = assert_layouts_agree(task, WARMED_UP, 1e-7, record=record)
    # The same noise without homeostasis gives other rates, so Brian2 has checked what that did.
    untuned = pwrl.simulate(task, circuit=replace(WARMED_UP, homeostasis=0), record=record)
    assert abs(tuned.output_rate - untuned.output_rate).max() > 0.1


@pytest.mark.validate
@pytest.mark.parametrize(
    ("task", "precision", "tolerance"),
    [
        (CHOICES, "double", 1e-7),
        (CHOICES, "single", 3e-3),  # in Hz, where Brian2 itself has double precision
        (pwrl.Gridworld(map="S.G", episodes=1, max_moves=2), "double", 1e-7),
    ],
    ids=["choices", "single", "world"],
)
def test_the_physiological_circuit_as_it_chooses(task, precision, tolerance):
    hasty = {"deadline": 300, "motor_delay": 20, "motor_threshold": 0.6, "action_noise": 3}
    circuit = replace(WARMED_UP, precision=precision, **hasty)
    options = {"policy": pwrl.Softmax(20), "record": pwrl.Recording([0, 1], interval=10)}
    result = assert_layouts_agree(task, circuit, tolerance, **options)
    assert result.motor_rate.max() > 1
    assert result.reaction_time.min() < 300
