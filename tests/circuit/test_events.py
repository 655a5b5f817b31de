"""Phases that end on events, delays, and the times that results give."""

from dataclasses import replace

import numpy as np
import pytest

import pwrl
from pwrl.circuit import (
    CustomCircuit,
    Latch,
    Phase,
    Plasticity,
    Population,
    Readout,
    Trace,
    excites,
)

# A ramp of 1 a ms races to the reward, and the outcome then waits for the task's delay.
RACE = CustomCircuit(dt=1).add(
    Phase("cue", 10),
    Phase("race", 50, until="ramp >= reward"),
    Phase("wait", 400, lasts="delay"),
    Phase("outcome", 20),
    Trace("ramp", "race_on", channels=1),
    Population("clock", 1, "time + 1", channels=1),
    Population("cell", 1, channels=1),
    Population("noisy", 5, "10 + xi + input", channels=1),
    excites("clock", "noisy", 0.01, delay=37),
    Readout("raced", "race_duration"),
    Readout("noise", "noisy"),
    Readout("posterior", "prior"),
    Plasticity("q", "q", start="q0"),
)
TASK = pwrl.Schedule(reward=[7, 30, 80, 12], delay=[100, 0, 400, 33.4])
CHOICES = pwrl.Bandit(means=[[0.8, 0.2], [0.2, 0.8]], reward_model="bernoulli", trials=40)


@pytest.mark.parametrize("layout", ["fused", "anatomical"])
def test_onsets_are_those_worked_out_by_hand(layout):
    result = pwrl.simulate(TASK, circuit=replace(RACE, layout=layout)).squeeze("subject")
    assert list(result.phase.values) == ["cue", "race", "wait", "outcome"]
    # The third race is cut off, and a delay of 0 takes one step.
    expected = [[0, 10, 17, 117], [0, 10, 40, 41], [0, 10, 60, 460], [0, 10, 22, 55]]
    np.testing.assert_array_equal(result.onset, expected)
    np.testing.assert_array_equal(result.trial_duration, [137, 61, 480, 75])
    np.testing.assert_array_equal(result.raced, [7, 30, 50, 12])


def test_a_recording_runs_in_the_subjects_own_time_and_ends_with_its_trial():
    result = pwrl.simulate(TASK, circuit=RACE, record=pwrl.Recording([0, 1, 3], "clock", 1))
    assert result.sizes["time"] == 137
    for rate, length in zip(result.clock_rate[0], (137, 61, 75), strict=True):
        np.testing.assert_array_equal(rate[1:length], np.arange(1, length))
        assert rate[length:].isnull().all()


def test_a_window_and_an_analysis_follow_a_phase():
    light = pwrl.Stimulate("cell", 5, phase="outcome", window=(4, 9))
    record = pwrl.Recording(range(4), "cell", 1)
    result = pwrl.simulate(TASK, circuit=RACE, interventions=[light], record=record)
    found = pwrl.analyse(result, "aligned", on="outcome", window=(0, 14)).cell.squeeze()
    np.testing.assert_array_equal(found, [0] * 5 + [5] * 5 + [0] * 5)  # a rate lags by a step


def test_a_subject_depends_on_neither_its_batch_nor_the_chunk():
    task = pwrl.Bandit(means=(30, 10), sd=8, delay=(0, 400), trials=30)
    alone = pwrl.simulate(task, circuit=RACE, subjects=2)
    together = pwrl.simulate(task, circuit=RACE, subjects=40)
    in_pieces = pwrl.simulate(
        task, circuit=RACE, subjects=40, record=pwrl.Recording(range(0, 30, 2))
    )
    assert together.trial_duration.sum("trial").std() > 100
    for name in ("noise", "onset"):
        np.testing.assert_allclose(together[name][:2], alone[name], atol=1e-11)
        np.testing.assert_array_equal(in_pieces[name], together[name])


def test_a_spectrum_takes_each_trials_own_phase():
    hum = Population("hum", 1, "10 + where(wait_on, 2, 9) * sin(0.15708 * time)", channels=1)
    task = pwrl.Bandit(means=(30, 10), delay=(200, 400), trials=20)
    result = pwrl.simulate(task, circuit=RACE.add(hum), record=pwrl.Recording(range(20), "hum", 1))
    power = pwrl.analyse(result, "spectrum", phase="wait", band=(5, 60)).band_power.item()
    assert power == pytest.approx(2**2 / 2, rel=0.05)


def test_a_sweep_keeps_the_order_of_the_phases():
    swept = pwrl.sweep(
        replace(TASK, delay=35), circuit=RACE, over={"task.delay": [35, 50]}, workers=1
    )
    outcome = swept.onset.sel(phase="outcome", trial=0).values.ravel()
    np.testing.assert_array_equal(outcome, [52, 67])


@pytest.mark.parametrize("delay", [100, (100, 3000)])
def test_the_ideal_circuit_is_exact_whatever_the_delay(delay):
    result = pwrl.compare(pwrl.Bandit(trials=200, delay=delay), subjects=2)
    assert max(result.max_posterior_error, result.max_q_error) < 1e-6
    waited = result.onset.sel(phase="reward") - result.onset.sel(phase="hold")
    np.testing.assert_allclose(waited, result.delay, atol=0.25)


def test_a_decision_ends_the_evidence():
    result = pwrl.simulate(pwrl.RandomDots(trials=20, threshold=0.9, duration=2000))
    sampled = result.onset.sel(phase="deliberation") - result.onset.sel(phase="evidence")
    np.testing.assert_allclose(sampled, result.decision_time, atol=0.5)
    assert result.decision_time.std() > 50


def test_the_physiological_outcome_follows_the_response_and_a_held_belief_lasts():
    task = replace(CHOICES, delay=(100, 3000))
    circuit, policy = pwrl.PhysiologicalCircuit(), pwrl.Softmax(4)
    result = pwrl.compare(task, circuit=circuit, policy=policy, subjects=16)
    response = result.onset.sel(phase="choice") + result.reaction_time
    lag = (result.onset.sel(phase="reward") - response - result.delay).where(result.responded)
    assert abs(lag).max() <= 0.5
    assert result.passed, result.verdict
    assert result.step_error < 0.025


def test_a_table_gives_each_trials_delay(tmp_path):
    (tmp_path / "t.csv").write_text("reward;Delay\n7;100\n30;0\n80;400\n12;33,4\n")
    assert pwrl.Schedule.from_table(tmp_path / "t.csv") == TASK
    (tmp_path / "t.csv").write_text("reward,delay\n7,0.1\n30,2\n")
    with pytest.raises(pwrl.InputError, match="look like seconds"):
        pwrl.Schedule.from_table(tmp_path / "t.csv")


def test_a_phase_that_was_to_last_too_long_puts_its_trial_out_of_range():
    with pytest.raises(pwrl.OperatingRangeError, match=r"Trial 2 .* 'wait' was to last"):
        pwrl.simulate(TASK, circuit=RACE.replace(Phase("wait", 300, lasts="delay")))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pwrl.Bandit(delay=-1), "at least 0"),
        (lambda: pwrl.Bandit(delay=(500, 100)), r"\(shortest, longest\)"),
        (lambda: replace(TASK, delay=[1, 2]), "4 trials"),
        (lambda: Phase("wait", 0, lasts="delay"), "duration above 0"),
        (lambda: RACE.replace(Phase("race", 9, until="prior > 0")), "has channels"),
        (
            lambda: RACE.add(Latch("x1", "1", "wait")).replace(Phase("wait", 9, lasts="x1")),
            "before",
        ),
        (lambda: pwrl.simulate(TASK, circuit=RACE.replace(Phase("wait", 9))), "no phase"),
        (
            lambda: pwrl.simulate(TASK, interventions=[pwrl.Stimulate("stn", 1, phase="response")]),
            "no response",
        ),
    ],
)
def test_bad_timing_is_refused(make, message):
    with pytest.raises(pwrl.InputError, match=message):
        make()
