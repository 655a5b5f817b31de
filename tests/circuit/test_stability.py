"""Resting rates and modes, against closed forms, a published oscillator, and simulation."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import lambertw

import pwrl
from pwrl.circuit import CustomCircuit, Latch, Parameter, Population, Projection, Trace
from pwrl.figures import draw

SEEDS = (4, 30)
QUIET = pwrl.PhysiologicalCircuit(neurons=0)
CELL = CustomCircuit().add(
    Population("cell", 10, "50 + input", channels=1), Projection("cell", "cell", -4, delay=5)
)


def rates_of(result):
    """Per ms."""
    return (result.growth + 2j * np.pi * result.frequency).values / 1000


def test_a_delayed_self_inhibition_has_the_modes_of_lamberts_function(random):
    tau, gain, delay = random.uniform(2, 30), random.uniform(1, 20), random.integers(2, 30) / 2
    changes = {"cell.tau": tau, "cell->cell.weight": -gain, "cell->cell.delay": delay}
    result = pwrl.stability(replace(CELL, changes=changes), modes=2)
    argument = -gain * delay / tau * np.exp(delay / tau)
    exact = lambertw(argument, np.arange(2)) / delay - 1 / tau
    if argument > -1 / np.e:
        exact[1] = lambertw(argument, -1) / delay - 1 / tau
    np.testing.assert_allclose(rates_of(result), exact, atol=1e-6)
    assert result.cell_rate == pytest.approx(50 / (1 + gain))


def test_the_onset_is_the_critical_gain_for_each_delay_at_any_step():
    delays, weights = [4, 6, 10], np.linspace(-5, -2, 7)
    turns = [brentq(lambda w, d=d: w * d + np.arctan(10 * w) - np.pi, 0, 1) for d in delays]
    over = {"circuit.cell->cell.weight": weights, "circuit.cell->cell.delay": delays}
    fine, coarse = (pwrl.stability(replace(CELL, dt=x), over=over, workers=1) for x in (0.25, 2))
    # Growth bends as the logarithm of the gain, so a chord of 0.5 errs by 0.5**2 / (8 gain).
    np.testing.assert_allclose(fine.onset, -np.hypot(1, 10 * np.array(turns)), atol=0.016)
    np.testing.assert_allclose(coarse.rhythm_growth, fine.rhythm_growth, atol=1e-4)
    assert len(draw(fine).axes[0].collections) == 2  # the map and its boundary
    line = draw(fine.sel(circuit_cell_to_cell_delay=6)).axes[1].get_legend().get_texts()[-1]
    assert line.get_text() == f"boundary at {fine.onset[1]:.3g}"


def test_a_network_without_delays_has_the_eigenvalues_of_its_matrix(random):
    weights, taus = random.normal(0, 0.2, (4, 4)), (5, 20)
    rest = random.uniform(50, 100, 4)  # above 0, so that nothing is rectified
    drives = (rest - weights @ rest).reshape(2, 2)
    circuit = CustomCircuit().add(
        *(Parameter(f"to_{x}", own, channels=2) for x, own in zip("ab", drives, strict=True)),
        *(
            Population(x, tau, f"to_{x} + input", channels=2)
            for x, tau in zip("ab", taus, strict=True)
        ),
        *(
            Projection("ab"[j], "ab"[i], pattern=weights[2 * i : 2 * i + 2, 2 * j : 2 * j + 2])
            for i, j in np.ndindex(2, 2)
        ),
    )
    result = pwrl.stability(circuit)
    exact = np.linalg.eigvals((weights - np.eye(4)) / np.repeat(taus, 2)[:, None])
    exact = sorted(exact[exact.imag >= 0], key=lambda x: -x.real)
    np.testing.assert_allclose(rates_of(result), exact, atol=1e-7)
    np.testing.assert_allclose([*result.a_rate, *result.b_rate], rest)


def test_only_those_in_the_loop_take_part_whatever_their_units():
    """Two like stages in a ring share a mode equally. A listener and a counter have no part."""
    circuit = CustomCircuit().add(
        Population("a", 10, "50 + input", channels=1),
        Population("b", 10, channels=1),
        Population("listener", 1, channels=1),
        Trace("count", "a", channels=1),
        Projection("a", "b", 1000, delay=3),
        Projection("b", "a", -0.005, delay=3),
        Projection("a", "listener", 1e6),
    )
    leading = pwrl.stability(circuit).isel(mode=0)
    np.testing.assert_allclose(leading.participation, [0.5, 0.5, 0, 0], atol=1e-6)
    assert set(leading.populations.item().split(", ")) == {"a", "b"}


@pytest.mark.parametrize(("rate", "width"), [(130, 1), (2, 65)])
def test_pulses_enter_by_their_mean(rate, width):
    pulses = pwrl.Stimulate("cell", 100, rate=rate, width=width, trials=[7])
    result = pwrl.stability(
        replace(CELL, changes={"cell->cell.weight": -1}), interventions=[pulses]
    )
    assert result.cell_rate == pytest.approx((50 + 13) / 2)


def test_the_published_oscillator_sets_in_where_its_simulation_does(root):
    example = runpy.run_path(str(root / "examples" / "stn_gp_oscillator.py"))
    modes, swing = example["modes"], example["swing"]
    assert 0.25 < modes.onset < 0.35
    assert ((modes.rhythm_growth > 0) == (swing > 1)).all()
    healthy = modes.isel(circuit_disease=0)

    def sigmoid(drive, most, base):
        return most / (1 + (most - base) / base * np.exp(-4 * drive / most))

    stn, gp = healthy.stn_rate.item(), healthy.gp_rate.item()
    assert stn == pytest.approx(sigmoid(2.42 * 27 - 1.12 * gp, 300, 17))
    assert gp == pytest.approx(sigmoid(19 * stn - 6.6 * gp - 15.1 * 2, 400, 75))


@pytest.mark.parametrize("loss", [0.74, 0.85])
def test_a_disturbance_of_the_depleted_circuit_grows_as_its_leading_rhythm_says(loss):
    changes = [pwrl.Depletion(loss)]
    result = pwrl.stability(QUIET, interventions=changes)
    assert (result.rhythm_growth > 0) == (loss > 0.8)
    leading = result.isel(mode=(result.frequency > 0).argmax("mode"))
    assert set(leading.populations.item().split(", ")) == {"stn", "gp"}

    circuit, record = replace(QUIET, precision="double"), pwrl.Recording(interval=1)
    run = pwrl.simulate(pwrl.FreeRun(6000), circuit=circuit, interventions=changes, record=record)
    late = run.stn_rate[0, 0].sel(time=slice(5000, None))
    assert (late.std("time").min() > 1) == (loss > 0.8)
    if loss < 0.8:
        np.testing.assert_allclose(late.mean("time"), result.stn_rate, 1e-4)
        push = pwrl.Stimulate("stn", 1e-3, window=(4000, 4010))
        options = {"circuit": circuit, "interventions": [*changes, push], "record": record}
        moved = pwrl.simulate(pwrl.FreeRun(6000), **options).stn_rate - run.stn_rate
        ringing = moved[0, 0, 4300:4700, 0].values
        # A damped wave follows x[n] = 2 r cos(w) x[n - 1] - r**2 x[n - 2].
        a, b = np.linalg.lstsq(np.stack([ringing[10:-10], ringing[:-20]], 1), ringing[20:])[0]
        rate = 100 * np.log(np.roots([1, -a, -b]).max())
        # The step errs to second order: by about the rate times (dt w)**2 / 12, with w near 0.1.
        assert rate.real == pytest.approx(result.rhythm_growth.item(), abs=0.3)
        assert abs(rate.imag) / (2 * np.pi) == pytest.approx(
            result.rhythm_frequency.item(), abs=0.05
        )


def test_the_rhythm_goes_with_its_pathway_and_with_its_delays():
    ill = pwrl.Depletion(0.9)
    assert pwrl.stability(QUIET, interventions=[ill]).rhythm_growth > 0
    assert pwrl.stability(QUIET, interventions=[ill, pwrl.Scale("gp->stn", 0)]).growth.max() < 0
    assert pwrl.stability(replace(QUIET, delays=0), interventions=[ill]).growth.max() < 0


def test_a_result_is_stored_and_drawn(tmp_path):
    result = pwrl.stability(CELL, over={"circuit.cell.tau": [5, 10, 40]}, workers=1)
    pwrl.save(result, tmp_path / "modes.nc")
    stored = pwrl.load(tmp_path / "modes.nc")
    assert stored.equals(result)
    assert draw(stored).axes[0].get_ylabel() == "growth (1/s)"
    assert draw(stored.sel(circuit_cell_tau=10)).axes[0].texts[0].get_text() == "cell"


@pytest.mark.parametrize(
    ("circuit", "options", "message"),
    [
        (replace(CELL, changes={"cell->cell.weight": 1.5}), {}, "'cell' keeps changing"),
        (CELL.add(Population("many", 5, channels=2000)), {}, "2,001 variables"),
        (CustomCircuit().add(Parameter("alone", 1)), {}, "0 variables"),
        (CELL, {"over": {"circuit.cell.tau": [10, 5]}}, "rising numbers"),
        (CELL, {"over": dict.fromkeys("abc", (1, 2))}, "one or two paths"),
        (CELL, {"over": {"circuit.cel.tau": [5, 10]}}, "Did you mean 'cell'"),
        (CELL, {"interventions": [pwrl.Scale("cell", 0, when="cell > 1")]}, "no linear modes"),
        (
            CELL,
            {"interventions": [pwrl.Stimulate("cell", 1, window=(0, 750))]},
            "changes with time",
        ),
        (
            CELL.add(Latch("seen", "cell", every=2), Population("b", 5, "seen")),
            {},
            "no linear modes",
        ),
        (pwrl.Bandit(), {}, "must be a circuit"),
    ],
)
def test_what_has_no_modes_is_refused_by_name(circuit, options, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.stability(circuit, **options)


def test_a_weak_slow_connection_hides_no_quick_rhythm():
    quick = replace(CELL, changes={"cell->cell.weight": -12, "cell->cell.delay": 3})
    slow = quick.add(Projection("cell", "cell", 0.001, delay=300, name="slow"))
    alone, both = (pwrl.stability(x).growth[0].item() for x in (quick, slow))
    assert alone > 50
    assert both == pytest.approx(alone, abs=0.1)


@pytest.mark.parametrize("gain", [0.5, 1, 1.5, 3])
def test_a_silent_cell_on_its_threshold_grows_by_its_self_excitation(gain):
    circuit = CustomCircuit().add(Population("a", 10, channels=1), Projection("a", "a", gain))
    assert pwrl.stability(circuit).growth.item() == pytest.approx(100 * (gain - 1), abs=1e-6)
