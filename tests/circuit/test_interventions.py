import logging

import numpy as np
import pytest

import pwrl
from pwrl import Delay, Dopamine, Noise, Recording, Scale, Stimulate
from pwrl.experiments.running import preparation

TASK = pwrl.Bandit(trials=20)


def scaled(feedback=1.0, likelihood=1.0):
    return [Scale("thalamus->cortex", feedback), Scale("likelihood", likelihood)]


def test_interventions_of_no_size_change_nothing():
    nothing = [
        *scaled(),
        Stimulate("gp", 0),
        Dopamine(),
        Delay("stn->gp", 0),
        Noise("stn", 0),
        Scale("stn->gp", 1),
    ]
    np.testing.assert_allclose(
        pwrl.simulate(TASK, interventions=nothing).q, pwrl.simulate(TASK).q, atol=1e-12
    )


def test_cutting_the_thalamic_feedback_loses_the_belief_and_is_recorded():
    result = pwrl.simulate(
        TASK, interventions=scaled(feedback=0), record=Recording([3], "cortex", 0.5)
    )
    cortex = result.cortex_rate.squeeze()
    assert np.ptp(cortex.sel(time=198).values) == pytest.approx(np.log(4))
    assert cortex.sel(time=398).max() < 1e-5
    assert not result.in_range.any()


def test_without_likelihood_input_the_circuit_weights_by_confidence():
    lesioned = pwrl.simulate(TASK, interventions=scaled(likelihood=0))
    weighted = pwrl.simulate(TASK, pwrl.Learner("confidence-weighted"), engine="algorithm")
    np.testing.assert_allclose(lesioned.q, weighted.q, atol=1e-6)


def test_changing_an_amount_compiles_nothing(caplog):
    pwrl.simulate(TASK, interventions=scaled(0.5))
    with caplog.at_level(logging.INFO, "pwrl"):
        other = pwrl.Circuit(dt=0.25, settle=333, tau_gp=9)
        task, learner = pwrl.Switching(trials=7), pwrl.Learner("winner-takes-all", alpha=0.3)
        pwrl.simulate(task, learner, circuit=other, interventions=scaled(0.123, 2), seed=5)
    assert "Compiling" not in caplog.text


def test_without_dopamine_nothing_is_learned():
    result = pwrl.simulate(TASK, interventions=[Dopamine(positive=0, negative=0)])
    assert (result.q == 4).all()


@pytest.mark.parametrize("shared", [False, True])
def test_dopamine_changes_the_first_update_as_worked_by_hand(shared):
    dopamine = Dopamine(positive=2, negative=0.5, offset=0.3, shared=shared)
    run = pwrl.simulate(TASK, pwrl.Learner(q0=(5, 3)), interventions=[dopamine], subjects=6).isel(
        trial=0
    )
    q0, posterior = np.array([5, 3]), run.posterior.values
    error = run.reward.values[:, None] - ((posterior @ q0)[:, None] if shared else q0) + 0.3
    np.testing.assert_allclose(
        run.q.squeeze(), q0 + 0.05 * posterior * error * np.where(error > 0, 2, 0.5), atol=1e-5
    )


def test_stimulation_adds_its_area_to_the_log_odds_of_its_channel_on_its_trials():
    pulse = Stimulate("cortex", 0.5, channels=[1], window=(420, 470), trials=[2])
    result = pwrl.compare(TASK, pwrl.Learner(alpha=0), interventions=[pulse])
    log_odds = np.log(result.posterior).diff("state").squeeze()
    expected = np.where(np.arange(20) == 2, 0.5 * 50 / 25, 0)
    np.testing.assert_allclose(log_odds[0] - log_odds[1], expected, atol=1e-5)


def test_a_delay_shifts_a_signal_by_whole_steps_and_the_loop_still_counts_evidence_once():
    delay = [Delay("cortex->striatum", 7.5)]
    result = pwrl.compare(
        TASK,
        interventions=delay,
        circuit=pwrl.Circuit(settle=1500),
        record=Recording([1], interval=0.5),
    )
    cortex, striatum = (result[f"{x}_rate"].values[0, 0, :, 0] for x in ("cortex", "striatum"))
    received = (striatum[:-1] + striatum[1:]) / 2 + np.diff(striatum) * 5 / 0.5  # the leak, undone
    mid_step = (cortex[:-1] + cortex[1:]) / 2
    np.testing.assert_allclose(received[15:], mid_step[:-15], atol=1e-9)
    assert result.max_posterior_error < 1e-3


def test_noise_has_its_stated_size_and_follows_the_seed():
    def burst(seed):
        options = {
            "interventions": [Noise("dopamine_burst", 0.2)],
            "record": Recording(range(20), "dopamine_burst", 0.5),
        }
        run = pwrl.simulate(
            pwrl.Bandit(means=(50, 50), trials=20),
            pwrl.Learner(q0=0, alpha=0),
            seed=seed,
            **options,
        )
        return run.dopamine_burst_rate.sel(time=slice(600, None))

    assert float(np.sqrt(burst(1).var("time").mean())) == pytest.approx(0.2, rel=0.05)
    assert burst(1).equals(burst(1))


@pytest.mark.parametrize(
    ("intervention", "message"),
    [
        (Scale("stm", 1), "Did you mean 'stn'.*thalamus"),
        (Delay("gp->output", 1), "Unknown projection.*stn->gp"),
        (Delay("stn->gp", 0.3), "multiple of the time step"),
        (Stimulate("stn", 1, channels=[2]), "has 2 channel"),
        (Stimulate("stn", 1, window=(0, 9000)), "within the trial"),
        (Stimulate("stn", 1, phase="evidence"), "no evidence phase"),
    ],
)
def test_bad_interventions_are_refused(intervention, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.simulate(TASK, interventions=[intervention])


def test_another_lesion_window_or_recording_needs_no_new_build(caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("PWRL_CACHE", str(tmp_path))
    task = pwrl.Bandit(means=[[1, 0], [0, 1]], trials=2)
    options = {"circuit": pwrl.PhysiologicalCircuit(warm_up=0), "progress": False}
    caplog.set_level(logging.INFO, "pwrl")
    for lesion, light, record in (
        (Scale("stn", 0.5), {"window": (0, 300)}, None),
        (Scale("gpi", 0.2, trials=[1]), {"window": (40, 90), "trials": [0]}, Recording([0])),
        (Scale("d2->gp", 2), {"window": (0, 20)}, Recording([1], ["vta"])),
        (
            Scale("d1", 0, territory="action", channels=[1]),
            {"window": (5, 9), "channels": [0]},
            None,
        ),
    ):
        interventions = [lesion, Stimulate("direct", 1, phase="hold", **light)]
        pwrl.simulate(task, interventions=interventions, record=record, **options)
    assert caplog.text.count("Compiling") == 1


@pytest.mark.parametrize(
    "intervention",
    [
        Scale("stn", 0.6, channels=[1]),
        Scale("thalamus->cortex", 0.9, trials=[1]),
    ],
)
def test_the_build_that_serves_all_targets_computes_the_equations_as_shown(
    intervention, monkeypatch
):
    def run():
        return pwrl.simulate(pwrl.Bandit(trials=3), interventions=[intervention])["posterior"]

    general, describe = run(), preparation.describe_circuit
    monkeypatch.setattr(preparation, "describe_circuit", lambda *x, for_build=False: describe(*x))
    np.testing.assert_allclose(general, run(), rtol=0, atol=1e-9)
    assert abs(general - pwrl.simulate(pwrl.Bandit(trials=3))["posterior"]).max() > 1e-6
