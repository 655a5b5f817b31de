"""A circuit's race as each subject's likelihood, and the way from that fit to their activity."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy

import pwrl
from pwrl.experiments.fitting.race import Race
from pwrl.figures import draw

CIRCUIT = pwrl.PhysiologicalCircuit()
TASK = pwrl.Bandit(means=[[0.7, 0.3]], reward_model="bernoulli", trials=200)
LEARNER, POLICY = pwrl.Learner(alpha=0.3), pwrl.Softmax(4)
TIMED = pwrl.Columns(certain=True, rt="rt")
# Both lie between the table's cells.
PACES = {"hasty": (0.74, 100), "careful": (0.9, 350)}
FEW = pd.DataFrame(
    {"action": [0, 1] * 10, "reward": [0, 1, 1, 1] * 5, "rt": np.linspace(0.4, 1, 20)}
)


def rows_of(run, name):
    cells = run[["choice", "reward", "reaction_time"]].to_dataframe().reset_index()
    return pd.DataFrame(
        {
            "subject": name + cells.subject.astype(str),
            "action": cells.choice,
            "reward": cells.reward,
            "rt": cells.reaction_time / 1000,
        }
    ).query("action >= 0")


@pytest.fixture(scope="module")
def table():
    parts = []
    for seed, (name, (threshold, wait)) in enumerate(PACES.items()):
        own = replace(CIRCUIT, motor_threshold=threshold, non_decision=wait)
        run = pwrl.simulate(TASK, LEARNER, circuit=own, policy=POLICY, subjects=4, seed=seed)
        parts.append(rows_of(run, name))
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def fits(table):
    rivals = {"circuit": CIRCUIT, "diffusion": "diffusion"}
    return pwrl.fit(table, "pwrl", circuit=rivals, columns=TIMED)


def test_the_circuits_subjects_are_recovered_and_replayed_at_their_own_pace(table, fits):
    own = fits.sel(learner="pwrl@circuit")
    for name, (threshold, wait) in PACES.items():
        group = own.sel(subject=own.subject.str.startswith(name))
        assert group.motor_threshold.median() == pytest.approx(threshold, abs=0.04)
        assert group.non_decision.median() == pytest.approx(wait / 1000, abs=0.06)
    assert own.alpha.median() == pytest.approx(0.3, abs=0.12)
    assert own.beta.median() == pytest.approx(4, rel=0.3)
    assert fits.bound.notnull().all("subject").values.tolist() == [False, True]

    rows = table.query("subject in ['hasty0', 'careful0']").groupby("subject").head(60)
    found = pwrl.replay(rows, "pwrl@circuit", fits=fits, activity=["action_striatum"])
    medians = found.groupby("subject")[["rt", "predicted_rt"]].median()
    assert medians.rt.max() > 1.5 * medians.rt.min()
    np.testing.assert_allclose(medians.predicted_rt, medians.rt, rtol=0.25)
    assert 0 < found.attrs["reliability"]["action_striatum_choice"] <= 1

    panels = draw(fits, "quantiles").axes
    assert [x.get_title() for x in panels] == ["PWRL, circuit", "PWRL, diffusion"]
    shares, times = panels[0].lines[-1].get_data()
    assert np.nanmin(shares) < 0.5 < np.nanmax(shares)
    assert np.nanmean(times) == pytest.approx(table.rt.quantile(0.9), rel=0.3)


def test_difficulty_follows_the_learned_values_through_reversals(root):
    found = pwrl.fit(root / "examples" / "choices.csv", "pwrl", columns=TIMED)
    shares = found.observed_share.sel(taken="better")
    assert (shares.diff("ease") > 0).all()
    # By each block's mean rewards, which the reversals even out, it would be near a half.
    assert shares[-1] > 0.85


@pytest.mark.validate
def test_a_patients_loss_of_dopamine_is_told_from_a_controls():
    losses = {"control": 0.0, "patient": 0.8}
    task, model = replace(TASK, trials=400), {"circuit": CIRCUIT, "policy": POLICY, "subjects": 4}
    rows = pd.concat(
        [
            rows_of(pwrl.simulate(task, LEARNER, interventions=[pwrl.Depletion(x)], **model), name)
            for name, x in losses.items()
        ],
        ignore_index=True,
    )
    options = {"circuit": CIRCUIT, "interventions": [pwrl.Depletion()], "free": ["loss"]}
    loss = pwrl.fit(rows, "pwrl", columns=TIMED, **options).loss_median.squeeze("learner")
    control, patient = (loss[loss.subject.str.startswith(x)].mean() for x in losses)
    assert patient > control + 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": FEW.assign(action=[0, 1, 2, 1] * 5)}, "more than two actions.*calibrate"),
        ({"columns": pwrl.Columns(certain=True)}, "fitted to reaction times"),
        ({"circuit": pwrl.Circuit()}, "PhysiologicalCircuit"),
        ({"free": ["vigour", "haste"]}, "one further number"),
        ({"free": ["loss"]}, "Depletion"),
        ({"free": ["gp.tau"]}, "Give the range"),
        ({"free": ["non_decision"]}, "cannot be freed"),
        ({"circuit": None, "interventions": [pwrl.Depletion()]}, "act on a circuit"),
        ({"interventions": [pwrl.Scale("stn", 0.5, trials=[3])]}, "some trials"),
    ],
)
def test_what_a_race_cannot_explain_is_refused(changes, message):
    usual = {"table": FEW, "learners": "pwrl", "columns": TIMED, "circuit": CIRCUIT}
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.fit(**usual | changes)


def test_events_lie_on_the_subjects_own_clock(command, tmp_path):
    rows = FEW.head(4).assign(rt=[0.5, 0.6, 0.7, 0.8], onset=[10, 20, 3, 9], delay=1000)
    rows.to_csv(tmp_path / "t.csv", index=False)
    options = "--certain --rt rt --delay delay --circuit physiological --activity dopamine"
    status, _, stderr = command("replay", "t.csv", *options.split(), "--events", "bids")
    assert status == 0, stderr
    first, second = (pd.read_csv(x, sep="\t") for x in sorted(tmp_path.glob("bids/*.tsv")))
    assert first.trial_type.tolist() == ["stimulus", "response", "outcome"] * 2
    np.testing.assert_allclose(first.onset, [10, 10.5, 11.5, 20, 20.6, 21.6])
    np.testing.assert_allclose(second.onset, [3, 3.7, 4.7, 9, 9.8, 10.8])
    np.testing.assert_allclose(first.duration, [0.5, 0, 0, 0.6, 0, 0])
    omitted, paid = first.query("trial_type == 'outcome'").dopamine
    assert paid > omitted
    assert "Reliability" in json.loads(next(tmp_path.glob("bids/*.json")).read_text())["dopamine"]


def test_rates_on_a_clock_keep_their_event_at_the_time_that_was_given():
    run = pwrl.simulate(replace(TASK, trials=3), record=pwrl.Recording(range(3), "cortex", 10))
    series = pwrl.on_clock(run, "cortex", [100, 200, 300], on="reward")
    onset = run.onset.sel(phase="reward").values.ravel()[0]
    expected = run.cortex_rate.isel(subject=0, recorded_trial=1).sel(time=onset + 20)
    np.testing.assert_allclose(series.iloc[abs(series.index - 200.02).argmin()], expected)
    crowded = pwrl.on_clock(run, "cortex", [1, 1.1, 1.2], on="reward")
    assert (np.diff(crowded.index) > 0).all()
    with pytest.raises(pwrl.InputError, match="must rise"):
        pwrl.on_clock(run, "cortex", [3, 2, 1], on="reward")


def test_the_density_has_no_spike_at_the_shortest_times():
    """Log times with an sd of 2 have a tail far beyond the table, and a median density of 0.1."""
    shapes = np.broadcast_to([0.0, 2, 0, 0, 0], (1, 10, 7, 3, 2, 5))
    race = Race(np.broadcast_to([500, 500, 0], (1, 10, 7, 3, 3)), shapes, 0.1)
    times = np.array([1e-6, 1e-3, 0.05, 1])
    density = race.density(0.1 + times, 0 * times, None, {"motor_threshold": 0.8})
    np.testing.assert_allclose(density[2:], scipy.stats.lognorm(2).pdf(times[2:]) / 2, 0.02)
    assert density[0] < 1e-3 * density[2] < density[1] < density[2]


def test_a_replay_of_several_fitted_subjects_shows_no_one_circuit_for_all(table, fits):
    rows = table.query("subject in ['hasty0', 'careful0']").groupby("subject").head(3)
    options = {"fits": fits, "record": pwrl.Recording([0], "motor")}
    with pytest.raises(pwrl.InputError, match="replay of one subject"):
        pwrl.equations(pwrl.replay(rows, "pwrl@circuit", **options).isel(subject=[1]))
    one = pwrl.replay(rows.tail(3), "pwrl@circuit", **options)
    parts = {x["name"]: x for x in json.loads(one.description)["parts"]}
    fitted = fits.motor_threshold.sel(subject="careful0", learner="pwrl@circuit")
    assert parts["motor_threshold"]["value"] == pytest.approx(fitted.item(), abs=0.02)
