"""Single precision: its agreement with double, and its independence of the batch."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pwrl
from helpers import slow
from pwrl.circuit import CustomCircuit, Input, Population, Projection, Readout, Trace

SINGLE = pwrl.PhysiologicalCircuit()
DOUBLE = replace(SINGLE, precision="double")
CHOICES = pwrl.Bandit(means=[[0.8, 0.2], [0.2, 0.8]], reward_model="bernoulli", trials=60)


def run(task, circuit, **options):
    return pwrl.simulate(task, circuit=circuit, progress=False, **{"subjects": 32} | options)


def rms(x):
    return float((x**2).mean() ** 0.5)


@pytest.mark.validate
def test_over_20_000_trials_rounding_stays_far_below_the_noise():
    """Without Poisson noise the two differ by rounding alone."""
    task = pwrl.Switching(trials=20_000)
    single, double = (run(task, replace(x, neurons=0), subjects=1).q for x in (SINGLE, DOUBLE))
    assert 0 < abs(single - double).max() < 2e-3
    assert rms(single - double) < 1e-4  # the noise gives 0.02


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (pwrl.Bandit(trials=200), {}),
        slow(pwrl.Switching(trials=200, switches=[100], rho=0.9), {"learner": "pwrl-variance"}),
        slow(CHOICES, {"policy": pwrl.Softmax(4)}),
        slow(pwrl.RandomDots(trials=60, threshold=0.9), {}),
        slow(pwrl.Gridworld(map="S.\n.G", episodes=6), {}),
    ],
    ids=lambda x: type(x).__name__,
)
def test_both_precisions_are_equally_far_from_the_algorithm(task, options):
    single, double = (
        pwrl.compare(task, circuit=x, subjects=32, progress=False, **options)
        for x in (SINGLE, DOUBLE)
    )
    assert single.passed, single.verdict
    assert single.step_error == pytest.approx(double.step_error, rel=0.3)
    # The subjects have other noise in each precision, so their errors are two samples.
    errors = [
        (x.final_q.diff("engine") ** 2).mean(["engine", "state", "action"])
        for x in (single, double)
    ]
    assert stats.mannwhitneyu(*errors).pvalue > 0.002


def test_a_subject_is_the_same_to_the_last_digit_alone_and_in_a_batch():
    alone, among = (run(CHOICES, SINGLE, policy=pwrl.Softmax(4), subjects=n) for n in (1, 32))
    for name in ("q", "posterior", "reaction_time"):
        np.testing.assert_array_equal(alone[name][0], among[name][0])


def test_a_users_slow_sums_and_functions_are_right():
    circuit = CustomCircuit(dt=0.1, precision="single").add(
        Input("level"),
        Trace("clock", "1 / 3", channels=1),
        Readout("count", "clock"),
        Population("slow", 1e5, "1", channels=1, start=0.9),
        Population("mixed", 1, "log(2 + input) + exp(level * input) + tanh(input)**2", channels=1),
        Projection("slow", "mixed"),
    )
    task = pwrl.FreeRun(60_000, inputs={"level": -3})
    last = run(task, circuit, subjects=1, record=pwrl.Recording(interval=0.1)).sel(time=59_000)
    slow = 1 - 0.1 * np.exp(-0.59)
    assert last["count"].item() == pytest.approx(20_000, rel=1e-6)
    assert last.slow_rate.item() == pytest.approx(slow, rel=1e-6)
    mixed = np.log(2 + slow) + np.exp(-3 * slow) + np.tanh(slow) ** 2
    assert last.mixed_rate.item() == pytest.approx(mixed, rel=3e-6)


@pytest.mark.parametrize("precision", ["single", "double"])
def test_poisson_noise_has_the_variance_of_theory(precision):
    cells = Population("cells", 1, "40", channels=100, neurons=1000, unit="Hz")
    circuit = CustomCircuit(dt=1, precision=precision).add(cells)
    record = pwrl.Recording(interval=1)
    rate = run(pwrl.FreeRun(10_000), circuit, subjects=1, record=record).cells_rate.sel(
        time=slice(100, None)
    )
    # Draws of variance 40 pass a filter that keeps 4/5 in each step.
    assert float(rate.mean()) == pytest.approx(40, abs=0.03)
    assert float(rate.var()) == pytest.approx(40 / 25 / (1 - 0.64), rel=0.02)
    assert float(rate.mean("channel_100").var() / rate.var()) == pytest.approx(0.01, rel=0.15)


def test_the_ideal_circuit_refuses_it():
    with pytest.raises(pwrl.InputError, match="adds up every rounding error"):
        pwrl.Circuit(precision="single")
