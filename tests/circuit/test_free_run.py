"""Circuits without a task, and inputs and interventions of a user's own."""

import json
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import pwrl
from pwrl.circuit import (
    Check,
    CustomCircuit,
    Input,
    Intervention,
    Latch,
    Parameter,
    Phase,
    Population,
    Readout,
)
from pwrl.experiments.running.config import to_experiment
from pwrl.figures import draw

# With tau = dt, the rate is the last step's input.
ECHO = CustomCircuit(dt=1).add(
    Input("light"), Population("cell", 1, "light", channels=1, unit="Hz")
)
WAVE = 10 + np.sin(2 * np.pi * 20 * np.arange(1000) / 1000)
LIT = pwrl.FreeRun(1000, inputs={"light": WAVE})


@dataclass(frozen=True)
class Cooling(Intervention):
    population: str
    factor: float = 0.5

    def change(self, parts, name):
        cells = parts[self.population]
        yield Parameter(name, self.factor)
        yield replace(cells, drive=f"({cells.drive}) * where({name}_on, {name}, 1)")


class Careless(Intervention):
    def change(self, parts, name):
        return replace(parts["cell"], drive="0")


@pytest.mark.parametrize("target", ["auto", "numpy"])
def test_an_input_arrives_on_its_own_time_step(target):
    result = pwrl.simulate(
        LIT, circuit=replace(ECHO, target=target), record=pwrl.Recording(interval=1)
    )
    np.testing.assert_allclose(result.cell_rate.squeeze()[1:], WAVE[:-1])
    assert "q" not in result


@pytest.mark.parametrize("light", [2, [2, 2], np.full(10, 2), np.full((10, 2), 2)], ids=np.shape)
def test_an_input_with_channels_takes_each_form(light):
    circuit = ECHO.replace(Input("light", channels=2), Population("cell", 1, "light", channels=2))
    result = pwrl.simulate(pwrl.FreeRun(10, {"light": light}), circuit=circuit, subjects=2)
    np.testing.assert_array_equal(result.cell_rate[:, 0, -1], np.full((2, 2), 2))


def test_sweeps_spectra_interventions_and_figures_work(tmp_path):
    pulse = pwrl.Stimulate("cell", 1, window=(100, 200))
    over = {"interventions.0.amplitude": [0, 10]}
    result = pwrl.sweep(
        LIT, circuit=ECHO, interventions=[pulse], over=over, out=tmp_path, workers=1
    )
    np.testing.assert_allclose(pwrl.analyse(result, "sweep").y.squeeze(), [10, 11], atol=0.03)
    plain = result.sel(interventions_0_amplitude=0)
    assert pwrl.analyse(plain, "spectrum").power.idxmax("frequency") == 20
    for view, options in (("activity", {}), ("circuit", {}), ("aligned", {"on": "run"})):
        assert draw(plain, view, **options).axes


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (pwrl.FreeRun(10), {}, "nothing for the circuit's input 'light'"),
        (
            pwrl.FreeRun(10, {"light": np.ones(9)}),
            {},
            r"'light' was given the shape \(9,\).* 10 values",
        ),
        (LIT, {"circuit": ECHO.add(Phase("short", 5))}, "phases can last 5 ms"),
        (LIT, {"circuit": pwrl.Circuit()}, "input of the circuit: 'light'"),
        (pwrl.FreeRun(10, {"light": WAVE[:10] > 10, "ligth": 2}), {}, "Did you mean 'light'"),
        (LIT, {"interventions": [Careless(trials=[0])]}, "would act on every trial"),
        (LIT, {"engine": "algorithm"}, "nothing for the algorithm"),
        (pwrl.FreeRun(10.5, {"light": 1}), {}, "multiple of the time step"),
        (LIT, {"interventions": [Cooling("cel")]}, "Did you mean 'cell'"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(task, options, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.simulate(task, **{"circuit": ECHO} | options)


def test_a_free_run_cannot_be_compared():
    with pytest.raises(pwrl.InputError, match="nothing for the algorithm"):
        pwrl.compare(LIT, circuit=ECHO)


def test_a_task_of_ones_own_hands_inputs_to_a_built_in_circuit():
    @dataclass(frozen=True, kw_only=True)
    class Lit(pwrl.Bandit):
        inputs: dict = field(default_factory=lambda: {"ramp": np.arange(2400) / 2})

        def draw(self, random, subjects, trials):
            light = np.add.outer(subjects, 10 * np.array(trials))
            return super().draw(random, subjects, trials) | {"light": light}

    circuit = pwrl.Circuit().add(
        Input("light"), Input("ramp"), Readout("seen", "light + ramp", "hold")
    )
    result = pwrl.simulate(Lit(trials=3), circuit=circuit, subjects=2)
    np.testing.assert_array_equal(result.seen, [[200, 210, 220], [201, 211, 221]])


def test_an_intervention_of_ones_own_is_swept_saved_and_loaded(tmp_path):
    task, changes = pwrl.FreeRun(10, {"light": 4}), [Cooling("cell", trials=[0])]
    over = {"interventions.0.factor": [0.25, 0.5]}
    swept = pwrl.sweep(task, circuit=ECHO, interventions=changes, over=over, workers=2)
    assert swept.cell_rate.isel(time=-1).squeeze().values.tolist() == [1, 2]
    pwrl.save(pwrl.simulate(task, circuit=ECHO, interventions=changes), tmp_path / "run.nc")
    parameters = json.loads(pwrl.load(tmp_path / "run.nc").parameters)
    assert parameters["interventions"][0]["kind"] == "cooling"
    assert list(to_experiment(parameters).interventions) == changes


def test_the_ideal_circuit_rests_on_a_uniform_belief():
    result = pwrl.simulate(pwrl.FreeRun(300, states=4)).isel(time=-1)
    np.testing.assert_allclose(result.belief_rate, 1 / 4, 1e-6)
    np.testing.assert_allclose(result.stn_rate.sum(), pwrl.Circuit().stn_rest, 1e-6)
    assert "q" not in result


def test_a_free_run_of_any_length_begins_as_the_rest_of_a_trial_does():
    circuit = pwrl.PhysiologicalCircuit(neurons=0, warm_up=20, precision="double")
    options = {"circuit": circuit, "record": pwrl.Recording(interval=1)}
    options["interventions"] = [pwrl.Depletion(0.9)]
    choices = pwrl.Bandit(means=[[1, 0], [0, 1]], trials=1)
    trial = pwrl.simulate(choices, **options).isel(time=slice(250))
    for duration in (100, 250, 3000):
        free = pwrl.simulate(pwrl.FreeRun(duration), **options)
        assert free.sizes["time"] == duration
        for name in ("stn_rate", "action_gp_rate", "dopamine_rate"):
            own = free[name].isel(time=slice(250))
            np.testing.assert_allclose(own, trial[name].isel(time=slice(duration)), 1e-9)
    assert free.stn_rate.sel(time=slice(2500, None)).std("time").min() > 3


def test_a_resting_circuit_keeps_the_checks_and_read_outs_that_were_added():
    own = Check("busy", "total(stn) > 1", "the STN is busy", "Wait."), Readout("sum", "total(stn)")
    result = pwrl.simulate(pwrl.FreeRun(500), circuit=pwrl.Circuit().add(*own))
    assert not result.in_range.any()
    assert result["sum"].item() == pytest.approx(pwrl.Circuit().stn_rest)


@pytest.mark.parametrize("target", ["auto", "numpy"])
def test_a_warm_up_is_one_run_and_hands_on_its_rates_but_not_its_latches(target):
    """The numpy target takes 16 trials at a time."""
    circuit = CustomCircuit(dt=1, target=target).add(
        Phase("rest", 2, warm_up=20),
        Latch("count", "count + 1", "end"),
        Population("cell", 1, "count", channels=1),
    )
    result = pwrl.simulate(pwrl.FreeRun(2), circuit=circuit, record=pwrl.Recording(interval=1))
    assert result.cell_rate.values.ravel().tolist() == [19, 0]
