"""Cases that could give a wrong number without a word, each with its right value."""

from dataclasses import replace

import numpy as np
import pytest

import pwrl
from pwrl.circuit import (
    Check,
    CustomCircuit,
    Latch,
    Parameter,
    Phase,
    Plasticity,
    Population,
    Readout,
)

ONE = pwrl.Bandit(trials=1)
CHOICES = pwrl.Schedule(means=[[[1, 2]]] * 3, sd=1e-9, offered=[[True, False]] * 3)
BARE = CustomCircuit(dt=1).add(
    Phase("first", 100),
    Phase("second", 300),
    Parameter("p", -1),
    Readout("posterior", "prior"),
    Plasticity("q", "q", start="q0"),
)


def test_disease_strikes_on_the_named_trials_alone():
    task = pwrl.Schedule(means=[[6, 2]] * 8, rho=0.8, labels=["ill", "well"] * 4)
    watch = Readout("left", "surviving"), Readout("given", "supplement")
    result = pwrl.simulate(
        task,
        circuit=pwrl.PhysiologicalCircuit(warm_up=0).add(*watch),
        interventions=[pwrl.Depletion(0.8, labels="ill"), pwrl.Levodopa(0.5, trials=[6])],
        record=pwrl.Recording([2, 3, 6], "stn"),
    )
    np.testing.assert_allclose(result.left[0], [0.2, 1] * 4)
    np.testing.assert_allclose(result.given[0], 0.5 * (np.arange(8) == 6))


@pytest.mark.parametrize(
    "part",
    [
        Population("lost", 5, "5 + sqrt(p)"),
        Population("lost", 5, "5 + log(p + 0 * time)"),
        Population("lost", 5, "p", transfer="minimum(5, sqrt(x))"),
        Readout("lost", "exp(-800 * p)"),
    ],
    ids=repr,
)
def test_undefined_arithmetic_is_refused(part):
    with pytest.raises(pwrl.OperatingRangeError, match="lost is not finite"):
        pwrl.simulate(ONE, circuit=BARE.add(part))


@pytest.mark.parametrize("drive", ["sqrt(-1)", "p / 0", "1 / input", "(-8) ** 0.5"])
def test_undefined_arithmetic_on_numbers_alone_is_refused_before_the_run(drive):
    with pytest.raises(pwrl.InputError, match=r"'lost'.*no finite value"):
        pwrl.simulate(ONE, circuit=BARE.add(Population("lost", 5, drive)))


@pytest.mark.parametrize("how", [{}, {"layout": "anatomical"}, {"dt": 0.1}], ids=str)
def test_whole_numbers_are_exact(how):
    circuit = replace(BARE, **how).add(
        Parameter("n", 147),
        pwrl.circuit.Trace("beats", "(time % 49 == 0) / dt", channels=1),
        pwrl.circuit.Trace("steps", "(floor(time / 49) == 3) * (time == n) / dt", channels=1),
        *(
            Readout(f"r{n}", x)
            for n, x in enumerate(("beats", "steps", "floor(n / 49)", "int(-1e10 * p)"))
        ),
    )
    result = pwrl.simulate(ONE, circuit=circuit)
    assert [result[f"r{n}"].item() for n in range(4)] == pytest.approx([9, 1, 3, 1e10], rel=1e-12)


def test_a_rate_follows_its_transfer_from_the_first_step_of_any_trial():
    steady = Population("steady", 5, "1", transfer="10 * x", start=1, channels=1)
    result = pwrl.simulate(
        pwrl.Bandit(trials=3),
        circuit=BARE.add(steady, Readout("first_rate_seen", "steady", "start")),
        interventions=[pwrl.Scale("steady", 0.5, trials=[1])],
        record=pwrl.Recording(range(3), interval=1),
    )
    np.testing.assert_allclose(result.steady_rate[0].T, [[10, 5, 10]] * 400)
    assert result.first_rate_seen[0, 0] == 10


@pytest.mark.parametrize("action", [2, 0.5, 1, -2])
def test_an_action_that_is_not_on_offer_is_refused_or_flagged(action):
    circuit = BARE.add(Parameter("wanted", action), Readout("action", "wanted", "second"))
    with pytest.raises(pwrl.OperatingRangeError, match="action on offer"):
        pwrl.simulate(CHOICES, circuit=circuit)
    circuit = replace(circuit, check_range=False)
    result = pwrl.simulate(CHOICES, circuit=circuit)
    assert not result.in_range.any()
    assert (result.choice == action).all()
    if action != 1:
        with pytest.raises(pwrl.OperatingRangeError, match="which is no action"):
            pwrl.compare(CHOICES, circuit=circuit)


@pytest.mark.parametrize(
    "early",
    [
        Readout("seen", "reward", "start"),
        Latch("seen", "total(chosen)", "second"),
        Check("seen", "reward > 0", "it was good", "Wait.", at="first"),
    ],
    ids=repr,
)
def test_the_outcome_cannot_be_read_before_the_action(early):
    with pytest.raises(pwrl.InputError, match="before the read-out 'action'"):
        pwrl.simulate(CHOICES, circuit=BARE.add(early, Readout("action", "0", "second")))


def test_a_drive_feels_no_reward_until_the_action_is_taken():
    circuit = BARE.add(Population("taste", 1, "reward"), Readout("action", "0", "second"))
    rate = pwrl.simulate(CHOICES, circuit=circuit, record=pwrl.Recording([1])).taste_rate
    np.testing.assert_allclose(rate.sel(time=[50, 150]).squeeze(), [0, 1], atol=1e-6)


def test_a_read_out_is_kept_as_given_whatever_its_name():
    names = ("cue", "decision", "cell", "responded", "margin")
    circuit = BARE.add(*(Readout(name, "-p / 2") for name in names))
    for result in (pwrl.simulate(ONE, circuit=circuit), pwrl.sweep(ONE, over={}, circuit=circuit)):
        assert [result[name].item() for name in names] == [0.5] * 5


@pytest.mark.parametrize(
    "name", ["true_state", "in_range", "phases", "variance", "recorded_trial", "task_rho"]
)
def test_a_read_out_whose_name_a_result_needs_is_refused_before_the_run(name, monkeypatch):
    monkeypatch.setattr("pwrl.circuit.backend.runner.prepare", None)
    with pytest.raises(pwrl.InputError, match=f"'{name}'.*another"):
        pwrl.sweep(ONE, over={"task.rho": [0.6]}, circuit=BARE.add(Readout(name, "1")))


def test_what_the_task_gives_cannot_be_replaced():
    with pytest.raises(pwrl.InputError, match=r"^'chosen' comes from the task.{0,150}$"):
        pwrl.Circuit().replace(Latch("chosen", "1"))


@pytest.mark.parametrize("test", ["a and b", "a or b", "not 0", "a > 0", "b - 2", "a ** 2 / 4"])
def test_a_sign_or_a_stimulus_applies_to_a_whole_expression(test):
    circuit = pwrl.circuit.CustomCircuit(dt=1).add(
        pwrl.circuit.Parameter("a", 2),
        pwrl.circuit.Parameter("b", 3),
        pwrl.circuit.Population("source", 2, test, channels=1),
        pwrl.circuit.Population("target", 2, "20 + input", channels=1),
        pwrl.circuit.inhibits("source", "target", test),
    )
    light = [pwrl.Stimulate("source", 9)]
    result = pwrl.simulate(pwrl.FreeRun(100), circuit=circuit, interventions=light).sel(time=90)
    assert (result.source_rate.item(), result.target_rate.item()) == pytest.approx((10, 10))


def test_a_number_cannot_be_set_in_two_ways():
    for twice in (
        {"tau_gp": 25, "changes": {"gp.tau": 30}},
        {"vigour": 0.3, "changes": {"vigour": 0.5}},
        {"hold": 200, "changes": {"hold.duration": 100}},
    ):
        with pytest.raises(pwrl.InputError, match="set twice"):
            pwrl.describe(pwrl.Bandit(means=[[1, 0]]), circuit=pwrl.PhysiologicalCircuit(**twice))
    apart = pwrl.PhysiologicalCircuit(tau_stn=9, delays=2, changes={"stn->gp.delay": 3})
    assert pwrl.describe(pwrl.Bandit(), circuit=apart)["stn->gp"].delay == 3


def test_times_are_round_and_a_tiny_number_is_not_zero():
    cell = pwrl.circuit.Population("cell", 1, "-log(1e-50 + 0 * x)", channels=1, transfer="x")
    circuit = pwrl.circuit.CustomCircuit(dt=0.1, precision="single").add(cell)
    result = pwrl.simulate(pwrl.FreeRun(30), circuit=circuit, record=pwrl.Recording(interval=0.1))
    assert result.time.values.tolist() == [n / 10 for n in range(300)]
    assert 80 < result.cell_rate.sel(time=29.3) < 116
