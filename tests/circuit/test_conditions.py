"""An intervention that acts only while a condition on the circuit's own activity holds."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import pwrl
from pwrl.circuit import CustomCircuit, Intervention, Parameter, Population, Trace

CIRCUIT = CustomCircuit(dt=0.01).add(
    Population("cell", 10, "10", channels=1),
    Population("pair", 10, "1", channels=2),
    Trace("clock", "1", channels=1),
)


@dataclass(frozen=True)
class Deaf(Intervention):
    def change(self, parts, name):
        yield Parameter(name, 1)


def test_a_thermostat_holds_its_level_with_the_share_that_theory_gives():
    """The cell reaches 4 after 10 log(10 / 6) ms. From then on, 10 - 8 share = 4."""
    brake = pwrl.Stimulate("cell", -8, when="cell > 4")
    result = pwrl.simulate(pwrl.FreeRun(200), circuit=CIRCUIT, interventions=[brake])
    np.testing.assert_allclose(result.cell_rate.sel(time=slice(20, None)), 4, atol=0.01)
    assert result.stimulate0_share == pytest.approx(0.75 * (1 - np.log(10 / 6) / 20), abs=1e-3)


@pytest.mark.parametrize("target", ["auto", "numpy"])
def test_a_condition_on_a_clock_is_a_window(target):
    circuit, options = replace(CIRCUIT, dt=1, target=target), {"record": pwrl.Recording(interval=1)}
    timed, told = (
        pwrl.simulate(pwrl.FreeRun(60), circuit=circuit, interventions=[x], **options)
        for x in (
            pwrl.Stimulate("pair", 3, window=(20, 35)),
            pwrl.Stimulate("pair", 3, when="clock >= 20 and clock < 35"),
        )
    )
    np.testing.assert_allclose(told.pair_rate, timed.pair_rate, 1e-12)
    assert told.stimulate0_share == pytest.approx(15 / 60)


def test_it_acts_on_its_own_trials_alone():
    lesion = pwrl.Scale("sensory", 1, when="greatest(cortex) > 0", trials=[1])
    result = pwrl.simulate(pwrl.Bandit(trials=3), interventions=[lesion])
    np.testing.assert_allclose(result.scale0_share, [[0, 1, 0]])


def test_a_drug_follows_its_condition_within_a_trial():
    drug = pwrl.Levodopa(1, when="time >= 400")
    circuit = pwrl.PhysiologicalCircuit(neurons=0, warm_up=0)
    rate = pwrl.simulate(pwrl.FreeRun(600), circuit=circuit, interventions=[drug]).dopamine_rate
    doubled = rate.sel(time=590) - rate.sel(time=390)
    assert doubled.item() == pytest.approx(circuit.dopamine_tonic, abs=0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pwrl.Scale("cell", 0, when="pair > 1"), "Pool them"),
        (lambda: pwrl.Scale("cell", 0, when="cel > 1"), "scale0_when.*Did you mean 'cell'"),
        (lambda: pwrl.Scale("cell", 0, when="import os"), "not a valid expression"),
        (lambda: pwrl.Scale("cell", 0, when=True), "expression in quotes"),
        (lambda: pwrl.Scale("cell", 0, when="input > 1"), "Name a population"),
        (lambda: Deaf(when="cell > 1"), "would act on every trial"),
    ],
)
def test_a_condition_that_cannot_work_is_refused(make, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.simulate(pwrl.FreeRun(10), circuit=CIRCUIT, interventions=[make()])


def test_describe_shows_what_the_interventions_made():
    changes = [pwrl.Delay("stn->gp", 4), pwrl.Scale("gp", 0.5, when="total(stn) > 4")]
    parts = pwrl.describe(pwrl.Bandit(), interventions=changes)
    assert parts["stn->gp"].delay == 4
    assert "total(stn) > 4" in parts["scale1_on"].expression
