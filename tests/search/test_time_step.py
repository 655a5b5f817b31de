"""Halving the step changes a result as Euler's method predicts, or the run is flagged."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import brentq

import pwrl
from pwrl.circuit import (
    CustomCircuit,
    Parameter,
    Phase,
    Plasticity,
    Population,
    Projection,
    Readout,
    Trace,
)

SEEDS = (6, 24)
BARE = CustomCircuit(dt=1, check_range=False).add(
    Phase("only", 200), Readout("posterior", "prior"), Plasticity("q", "q", start="q0")
)
NAMES = ("a", "b", "c")


def test_a_linear_network_converges_or_is_flagged(random):
    """Each rate is far above zero, so that the exact solution is a matrix exponential."""
    taus, strength = random.uniform(2, 10, 3), random.choice([0.3, 3, 30])
    turning = random.normal(0, strength, (3, 3))
    weights = turning - turning.T - np.diag(random.uniform(0, strength, 3))  # always stable
    parts = [
        Population(x, tau, "1 + input", channels=1, transfer="1e4 + x")
        for x, tau in zip(NAMES, taus, strict=True)
    ]
    parts = [replace(x, drive=f"1 + input - offset_{x.name}") for x in parts]
    parts += [
        Parameter(f"offset_{x}", 1e4 * row.sum()) for x, row in zip(NAMES, weights, strict=True)
    ]
    parts += [Projection(NAMES[j], NAMES[i], w) for (i, j), w in np.ndenumerate(weights)]
    flow = (weights - np.eye(3)) / taus[:, None]
    rest = np.linalg.solve(-flow, 1 / taus)
    exact = np.array([rest - expm(flow * t) @ rest for t in range(200)])

    errors = []
    for dt in (1, 0.5, 0.25):
        circuit = replace(BARE, dt=dt).add(*parts)
        result = pwrl.simulate(
            pwrl.Bandit(trials=1), circuit=circuit, record=pwrl.Recording(interval=dt)
        ).sel(time=range(200))
        factor = abs(1 + dt * np.linalg.eigvals(flow)).max()
        if factor > 1.01 or not result.in_range.all():
            assert f"dt ({dt:g} ms) is too long" in result.out_of_range
            assert factor > 0.9
            continue
        rates = np.stack([result[f"{x}_rate"].values.ravel() - 1e4 for x in NAMES], -1)
        steps = [np.linalg.matrix_power(np.eye(3) + dt * flow, round(t / dt)) for t in range(200)]
        np.testing.assert_allclose(rates, rest - np.array(steps) @ rest, atol=1e-3)
        errors.append(abs(rates - exact).max())
    if strength < 1:
        np.testing.assert_allclose(np.divide(errors[:-1], errors[1:]), 2, rtol=0.25)


@pytest.mark.parametrize("dt", [1, 0.1, 0.01])
def test_noise_has_the_mean_and_spread_of_theory_at_any_step(dt):
    circuit = replace(BARE, dt=dt).add(
        Population("white", 10, "1 + xi"),
        Population("disturbed", 10, "1"),
        Population("spiking", 10, "40", neurons=100, unit="Hz", start=40),
    )
    result = pwrl.simulate(
        pwrl.Bandit(trials=120),
        circuit=circuit,
        interventions=[pwrl.Noise("disturbed", 0.3, interval=1)],
        record=pwrl.Recording(range(1, 120), interval=dt),
        subjects=2,
    )
    for name, mean, sd in (
        ("white", 1, (20 - dt) ** -0.5),
        ("disturbed", 1, 0.3),
        ("spiking", 40, (400 / (10 - dt)) ** 0.5),
    ):
        rate = result[f"{name}_rate"]
        assert (rate.mean().item(), rate.std().item()) == pytest.approx((mean, sd), rel=0.03), name


@pytest.mark.parametrize(
    ("parts", "name", "settled"),
    [
        *(
            (
                [Population("a", 5, "10 + input", channels=1), Projection("a", "a", -w)],
                "a",
                10 / (1 + w),
            )
            for w in (9, 12, 60)
        ),
        ([Trace("a", "1 - 3 * a", channels=1)], "a", 1 / 3),
        (
            [Population("a", 5, "20 + input"), Projection("a", "a", -6, pattern="pooled")],
            "a",
            20 / 13,
        ),
    ],
)
def test_feedback_too_quick_for_the_step_is_refused_and_a_shorter_one_is_right(
    parts, name, settled
):
    circuit = replace(BARE, check_range=True).add(*parts, Readout("last", name))
    with pytest.raises(pwrl.OperatingRangeError, match=r"dt \(1 ms\) is too long to follow a"):
        pwrl.simulate(pwrl.Bandit(trials=1), circuit=circuit)
    result = pwrl.simulate(pwrl.Bandit(trials=1), circuit=replace(circuit, dt=0.05))
    np.testing.assert_allclose(result.last, settled)


def test_a_winner_that_silences_its_rivals_is_no_fault():
    rivals = Population("a", 20, "10 * prior + input"), Projection("a", "a", -30, pattern="others")
    assert pwrl.simulate(pwrl.Bandit(trials=1), circuit=BARE.add(*rivals)).in_range.all()


@pytest.mark.parametrize(
    ("part", "dt", "remedy"),
    [
        (Population("p", 10, "40", neurons=100, unit="Hz"), 10, "smaller dt"),
        (Population("p", 10, "tanh(xi)"), 1, "transfer"),
        (Trace("p", "xi * xi"), 1, "transfer"),
    ],
)
def test_noise_that_would_depend_on_the_step_is_refused(part, dt, remedy):
    with pytest.raises(pwrl.InputError, match=remedy):
        replace(BARE, dt=dt).add(part)


@pytest.mark.parametrize("n_cells", [1, 2])
def test_a_delayed_loop_settles_below_its_critical_gain_and_swings_above_it(n_cells, random):
    """A ring of leaky units turns by half a cycle where it is critical."""
    taus, delay = random.uniform(4, 12, n_cells), int(random.integers(1, 6))
    turn = brentq(lambda w: w * delay + np.arctan(w * taus).sum() - np.pi, 0, np.pi)
    critical = np.hypot(1, turn * taus).prod()
    parts = [
        Population(x, tau, "100 + input", channels=1) for x, tau in zip(NAMES, taus, strict=False)
    ]
    parts += [Projection("a", "b")] if n_cells == 2 else []
    parts[0] = replace(parts[0], drive="10000 + input")
    for share in (0.92, 1.12):
        back = Projection(NAMES[n_cells - 1], "a", -share * critical, delay=delay)
        result = pwrl.simulate(pwrl.FreeRun(4000), circuit=CustomCircuit().add(*parts, back))
        swing = np.ptp(result.a_rate.sel(time=slice(3800, 3990)).values)
        assert swing < 1e-3 if share < 1 else swing > 0.01
