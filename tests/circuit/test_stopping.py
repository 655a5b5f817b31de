"""Stopping a response, and withholding one."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit

import pwrl
from pwrl.figures import draw

CIRCUIT = pwrl.PhysiologicalCircuit()
LINKS = ("pause_cortex", "cancel_cortex", "arkypallidal->striatum")
STAIRCASE = pwrl.StopSignal(trials=128)
FIXED = pwrl.StopSignal(trials=128, stop_delays=(0, 150, 300, 600), stop_share=0.5)
GO_NO_GO = pwrl.Bandit(means=[[0, 1], [0, -1], [0.5, 0]], sd=0.5, rho=1, no_go=0, trials=90)


@cache
def run(task=FIXED, cut=None, beta=4, **fields):
    return pwrl.simulate(
        task,
        circuit=pwrl.PhysiologicalCircuit(**fields),
        policy=pwrl.Softmax(beta),
        interventions=[pwrl.Scale(x, float(x != cut)) for x in LINKS],
        subjects=32,
    )


def summary(result):
    return pwrl.analyse(result, "stopping").mean("subject")


@pytest.mark.validate
def test_a_staircase_follows_its_rule_and_finds_the_delay_at_which_half_of_the_stops_fail():
    result = run(STAIRCASE)
    np.testing.assert_array_equal(result.stop_delay.notnull(), result.stop)
    own = result.isel(subject=3, trial=result.stop[3].values)
    due = np.maximum(own.stop_delay + np.where(own.responded, -50, 50), 0)
    # Until a stop has failed, it may leap toward the subject's pace.
    first_failure = int(own.responded.argmax("trial"))
    planned = np.array([250, *due[:-1]])
    assert (own.stop_delay >= planned).all()
    np.testing.assert_allclose(own.stop_delay[first_failure + 1 :], planned[first_failure + 1 :])
    assert summary(result).failed_share.item() == pytest.approx(0.5, abs=0.04)


def test_responding_rises_with_the_delay_and_failed_stops_are_quick():
    found = summary(run())
    assert (np.diff(found.y.squeeze()) > 0.1).all()
    assert found.failed_time < found.go_time - 40


@pytest.mark.validate
def test_the_stopping_time_is_the_latency_and_a_little_whatever_the_delays_and_the_go_times():
    runs = [run(), run(STAIRCASE), run(beta=6.5, non_decision=143)]
    times = [summary(x).stopping_time.item() for x in runs]
    # No stop can be quicker than the latency, nor slower by more than the lags on its way.
    parts = pwrl.describe(FIXED, circuit=CIRCUIT)
    cells = ("pause_cortex", "action_stn", "action_output", "action_thalamus", "motor")
    way = sum(parts[x].tau for x in cells)
    way += sum(parts[f"{a}->{b}"].delay for a, b in pairwise(cells[:-1]))
    assert CIRCUIT.stop_latency < min(times) < max(times) < CIRCUIT.stop_latency + way
    assert np.ptp(times) < 30
    sooner = summary(run(stop_latency=100)).stopping_time
    assert (times[0] - sooner).item() == pytest.approx(CIRCUIT.stop_latency - 100, abs=15)


def test_the_pause_hastens_stopping_and_only_the_arkypallidal_cells_cancel():
    assert summary(run(cut="pause_cortex")).stopping_time > summary(run()).stopping_time + 30
    for cut in LINKS[1:]:
        found = summary(run(cut=cut))
        assert found.failed_share > 0.98
        assert found.failed_time > found.go_time


def test_on_a_go_trial_the_stopping_cells_change_nothing():
    whole, cut = (x.reaction_time.where(~x.stop).mean().item() for x in (run(), run(cut=LINKS[2])))
    assert whole == pytest.approx(cut, abs=3)


@pytest.mark.validate
def test_rates_are_aligned_to_the_signal_and_by_default_half_of_the_stops_succeed(caplog):
    record = pwrl.Recording(range(40), ["action_stn", "action_arkypallidal", "action_output"])
    result = pwrl.simulate(pwrl.StopSignal(trials=40), circuit=CIRCUIT, record=record, subjects=16)
    assert not caplog.messages
    assert 0.35 < summary(result).failed_share < 0.65
    found = pwrl.analyse(result, "aligned", on="signal", by="stopping", window=(0, 400))
    assert found.condition.values.tolist() == ["failed", "stopped"]
    stopped = found.sel(condition="stopped")
    since = stopped.assign_coords(time=stopped.time - CIRCUIT.stop_latency + CIRCUIT.motor_delay)
    assert 0 < since.action_stn.idxmax() < 60 < since.action_arkypallidal.idxmax()
    assert since.action_output.sel(time=160) > since.action_output.sel(time=-40) + 20
    assert "SSRT" in draw(result, "stopping").axes[0].get_legend().get_texts()[0].get_text()


@pytest.mark.validate
def test_with_their_go_times_it_predicts_how_much_quicker_peoples_failed_stops_are(public_data):
    people = summary(public_data / "stop_signal" / "trials.csv")
    circuit = summary(run(pwrl.StopSignal(), beta=6.5, non_decision=143))
    for name, published in {"go_time": 489, "failed_time": 431, "stopping_time": 227}.items():
        assert people[name].item() == pytest.approx(published, abs=4)
        assert circuit[name].item() == pytest.approx(published, abs=20)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pwrl.StopSignal(stop_delays=[-50]), "at least 0"),
        (lambda: pwrl.StopSignal(stop_delays=[]), "empty"),
        (lambda: run(pwrl.StopSignal(stop_delays=[100, 4500])), "past the deadline of 4000"),
        (lambda: pwrl.fit(run()), "Nothing is learned in a stop-signal task"),
        (lambda: pwrl.simulate(FIXED), "takes no notice"),
        (lambda: pwrl.simulate(FIXED, engine="algorithm"), "takes no time"),
        (lambda: summary(pwrl.simulate(GO_NO_GO, engine="algorithm")), "no stop trials"),
        (lambda: pwrl.simulate(pwrl.Bandit(no_go=0)), "one of several actions"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(pwrl.InputError, match=message):
        make()


def test_the_circuit_learns_when_to_withhold_as_the_algorithm_does(caplog):
    options = {"policy": pwrl.Softmax(3), "subjects": 32}
    result = pwrl.compare(GO_NO_GO, pwrl.Learner(alpha=0.3), circuit=CIRCUIT, **options)
    assert result.passed, result.verdict
    assert not caplog.messages
    np.testing.assert_array_equal(result.responded, result.choice == 1)
    np.testing.assert_array_equal(result.reaction_time.notnull(), result.responded)
    waited = result.onset.sel(phase="hold") - result.onset.sel(phase="choice")
    assert (waited.values[result.choice == 0] == CIRCUIT.deadline).all()
    late = result.isel(trial=slice(45, None))
    goes = late.responded.groupby(late.true_state).mean()
    np.testing.assert_allclose(goes, expit(3 * np.array([1, -1, -0.5])), atol=0.07)


def test_a_subject_who_cannot_move_withholds_and_is_paid_for_that():
    task = pwrl.Bandit(means=[[0, 1]], reward_model="bernoulli", no_go=1, trials=10)
    result = pwrl.simulate(task, circuit=pwrl.PhysiologicalCircuit(deadline=50))
    assert (result.choice == 1).all()
    assert (result.reward == 1).all()
    assert result.final_q[0, 0, 1] > 0.65


def go_no_go_table(random, n_subjects=32, n_trials=200, deadline=0.9):
    """Rescorla-Wagner learners at an alpha of 0.2, whose evidence diffuses step by step."""
    rows, q, everyone = [], np.full((n_subjects, 2, 2), 0.5), np.arange(n_subjects)
    for _ in range(n_trials):
        cue = random.integers(2, size=n_subjects)
        drift = 3 * np.diff(q[everyone, cue])[:, 0] / 1.5  # beta over the bound
        steps = drift * 5e-4 + random.normal(0, 5e-4**0.5, (1200, n_subjects))
        path = steps.cumsum(0)
        end = (abs(path) >= 0.75 - 0.013).argmax(0)  # less what a discrete walk overshoots
        goes = path[end, everyone] > 0.7
        reward = random.random(n_subjects) < np.where(goes == cue, 0.8, 0.2)
        q[everyone, cue, 1 * goes] += 0.2 * (reward - q[everyone, cue, 1 * goes])
        columns = {"subject": everyone, "prior_0": 1 - cue, "prior_1": cue, "reward": 1 * reward}
        columns |= {
            "action": np.where(goes, "press", ""),
            "rt": np.where(goes, 0.3 + end / 2e3, np.nan),
        }
        rows.append(pd.DataFrame(columns))
    assert pd.concat(rows).rt.max() <= deadline
    return pd.concat(rows)


@pytest.mark.validate
def test_a_fit_recovers_a_learner_from_a_table_whose_no_go_trials_have_no_time():
    table = go_no_go_table(np.random.default_rng(0))
    found = pwrl.fit(table, "pwrl", columns=pwrl.Columns(rt="rt", no_go="wait"))
    for name, truth in {"alpha": 0.2, "beta": 3, "bound": 1.5, "non_decision": 0.3}.items():
        low, high = found[f"{name}_low"], found[f"{name}_high"]
        assert ((low < truth) & (truth < high)).mean() > 0.8, name
    np.testing.assert_allclose([found.bound.median(), found.non_decision.median()], [1.5, 0.3], 0.1)
    named = pwrl.fit(table.replace({"action": {"": "wait"}}), "pwrl", columns=pwrl.Columns(rt="rt"))
    np.testing.assert_allclose(named.log_likelihood, found.log_likelihood)
    assert abs(found.go_bias.median()) < 0.2

    # Without times, the responses that came too late look like a bias against responding.
    untimed = pwrl.fit(table, "pwrl", columns=pwrl.Columns(no_go="wait"))
    assert untimed.go_bias.median() < -0.4
    goes = (table.action == "press").groupby(table.subject).agg(["mean", "size"])
    at_best = -goes["size"] * (entr(goes["mean"]) + entr(1 - goes["mean"]))
    chance = untimed.baseline_log_likelihood.sel(baseline="chance")
    np.testing.assert_allclose(chance, at_best, atol=0.01)
    with pytest.raises(pwrl.InputError, match="--no-go"):
        pwrl.fit(table, "pwrl")


@pytest.mark.validate
def test_a_stop_signal_task_takes_a_delay_of_the_outcome_as_any_other():
    result = run(pwrl.StopSignal(trials=8, stop_delays=[100], delay=(100, 900)))
    waited = result.onset.sel(phase="reward") - result.onset.sel(phase="hold")
    np.testing.assert_allclose(waited, result.delay, atol=0.5)
    assert result.delay.std() > 150


@pytest.mark.validate
def test_a_fit_of_a_go_and_no_go_simulation_knows_the_circuits_deadline():
    task, circuit = replace(GO_NO_GO, trials=40), pwrl.PhysiologicalCircuit(deadline=1800)
    result = pwrl.simulate(task, circuit=circuit, policy=pwrl.Softmax(3), subjects=2)
    plain, told, wrong = (
        pwrl.fit(result, "pwrl", columns=pwrl.Columns(**x)).go_bias
        for x in ({}, {"rt": "rt", "deadline": 1.8}, {"rt": "rt", "deadline": 5})
    )
    assert plain.equals(told)
    assert not plain.equals(wrong)


def test_a_run_without_a_stop_trial_is_kept(command, tmp_path):
    task = '[task]\nkind = "stop-signal"\ntrials = 3\nstop_share = 0\n'
    (tmp_path / "go.toml").write_text(task + '[circuit]\nkind = "physiological"\n')
    assert command("simulate", "go.toml", "--out", "out")[0] == 0
    assert pwrl.load(tmp_path / "out" / "simulation.nc").responded.all()
