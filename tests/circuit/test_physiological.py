"""The physiological circuit: it agrees with PWRL, survives damage, and chooses through its loop."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

import pwrl
from pwrl import Recording, Scale
from pwrl.circuit import Readout

CIRCUIT = pwrl.PhysiologicalCircuit()
NUCLEI = (
    "cortex",
    "striatum",
    "stn",
    "gp",
    "arkypallidal",
    "output",
    "thalamus",
    "dopamine",
    "striosome",
    "thalamus->cortex",
)
GROUP = {"circuit": CIRCUIT, "subjects": 16}


def damaged(name, factor, task=pwrl.Bandit(trials=600), **options):  # noqa: B008
    return pwrl.simulate(task, interventions=[Scale(name, factor)], **GROUP | options)


@pytest.mark.parametrize(
    ("task", "rule", "changes", "bounds"),
    [
        (pwrl.Bandit(), "pwrl", {}, (0.02, 0.1)),
        (pwrl.Switching(rho=0.9), "pwrl-variance", {}, (0.03, 0.25)),
        (pwrl.Bandit(trials=500), "pwrl", {"neurons": 0, "mismatch": 0}, (0.002, 0.03)),
        (pwrl.Bandit(trials=500), "winner-takes-all", {}, (0.02, 0.1)),
        (pwrl.Bandit(trials=500), "confidence-weighted", {}, (0.06, 0.15)),
    ],
)
def test_it_agrees_with_the_algorithm(task, rule, changes, bounds):
    result = pwrl.compare(task, rule, circuit=replace(CIRCUIT, **changes), subjects=16)
    posterior = abs(result.posterior.diff("engine")).mean(["trial", "state"]).median()
    q = np.sqrt((result.q.diff("engine") ** 2).mean(["trial", "state", "action"])).median()
    assert (result.mean_posterior_error, result.rms_q_error) == pytest.approx(
        (posterior.item(), q.item())
    )
    assert posterior < bounds[0]
    assert q < bounds[1]
    assert result.in_range.all()
    np.testing.assert_allclose(result.posterior.sum("state"), 1)
    assert abs(result.belief_sum.mean() - 1) < 0.1


def test_without_homeostasis_the_verdict_fails():
    task = pwrl.Bandit(trials=300)
    assert pwrl.compare(task, **GROUP).passed
    untuned = pwrl.compare(task, circuit=replace(CIRCUIT, homeostasis=0), subjects=16)
    assert "posterior" in untuned.failed


def test_on_real_trials_it_is_nearest_to_pwrl(public_data):
    table = pd.read_csv(public_data / "gabor_bandit" / "trials.csv").head(16 * 300)
    learner = pwrl.Learner(alpha=0.3, reward_model="bernoulli")
    circuit, errors = pwrl.replay(table, learner, circuit=CIRCUIT), {}
    compared = ["posterior_0", "q_0", "q_1"]
    for rule in ("pwrl", "confidence-weighted", "winner-takes-all"):
        algorithm = pwrl.replay(table, replace(learner, rule=rule), engine="algorithm")
        gap = circuit[compared] - algorithm[compared]
        by_subject = pd.DataFrame(
            {"p": gap.posterior_0.abs(), "q": (gap.q_0**2 + gap.q_1**2) / 2}
        ).groupby(table.subject)
        errors[rule] = by_subject.mean().median() ** [1, 0.5]
    assert (errors.pop("pwrl") < np.minimum([0.04, 0.03], np.min(list(errors.values()), 0))).all()


def test_resting_rates_are_the_recorded_ones_and_steady():
    result = damaged("stn", 1, pwrl.Bandit(trials=5), record=Recording(range(5)))
    rest = result.sel(time=slice(150, 248))
    for name, (low, high) in {
        "stn": (15.2, 22.8),
        "gp": (55.7, 74.5),
        "output": (59.1, 79.5),
        "dopamine": (5, 7),
        "striatum": (0.5, 1.5),
    }.items():
        by_subject = rest[f"{name}_rate"].mean(set(rest[f"{name}_rate"].dims) - {"subject"})
        assert ((low < by_subject) & (by_subject < high)).all(), name
        assert result[f"{name}_rate"].attrs["units"] == "Hz"
    assert rest.stn_rate.mean("state").std("time").mean() < 4  # a depleted one swings by 10


@pytest.mark.parametrize("nucleus", NUCLEI[:8])
def test_a_tenth_of_any_nucleus_can_be_lost(nucleus):
    late = damaged(nucleus, 0.9).q[:, 300:].mean("trial").median("subject").squeeze()
    np.testing.assert_allclose(late, [6, 2], atol=0.4)


def test_larger_losses_do_harm_gradually():
    slight, large, half = (
        damaged("striatum", x).q[:, 300:].mean("trial").squeeze() for x in (0.9, 0.7, 0.5)
    )
    errors = [abs(x - [6, 2]).median() for x in (slight, large, half)]
    # A learner that weighs by the cue alone errs by 2 rho (1 - rho) of the gap of 4.
    assert errors[0] < 0.1 < errors[1] < 2 * 0.8 * 0.2 * 4 < errors[2] < 2.1
    # With half of the striatum little is learned, but each subject still ranks the states rightly.
    assert (half[:, 0] > half[:, 1]).all()


def test_silencing_the_stn_lowers_the_pallidum_for_good():
    options = {"task": pwrl.Bandit(trials=200), "record": Recording([199], ["gp", "output"])}
    silent, whole = (damaged("stn", x, **options).sel(time=slice(150, 248)) for x in (0, 1))
    assert silent.gp_rate.mean() < whole.gp_rate.mean() - 10
    assert silent.output_rate.mean() < whole.output_rate.mean() - 4


def test_frozen_homeostasis_leaves_a_lesion_as_it_is():
    options = {"task": pwrl.Bandit(trials=200), "record": Recording([199], "striatum")}
    frozen, free = (
        damaged("striatum", 0.8, circuit=replace(CIRCUIT, freeze_homeostasis=x), **options)
        .striatum_rate[:, 0, 75:124]
        .mean()
        for x in (True, False)
    )
    assert (frozen, free) == pytest.approx(
        (0.8 * 0.125 * (8 - np.log(2)), 0.125 * (8 - np.log(2))), rel=0.03
    )


def test_without_feedback_the_belief_is_lost_and_without_dopamine_nothing_is_learned():
    task = pwrl.Bandit(trials=30)
    assert "lost its belief" in damaged("thalamus->cortex", 0, task).out_of_range
    np.testing.assert_allclose(damaged("dopamine", 0, task).q, 4, atol=0.05)


def test_without_the_striosome_the_reward_says_nothing_of_the_state():
    result = damaged("striosome", 0, pwrl.Bandit(trials=30))
    assert abs(result.posterior - result.prior).mean() < 0.03


@pytest.mark.parametrize("persistence", [0, 0.9])
@pytest.mark.parametrize("means", [(6, 2), pytest.param((6, 4, 2), marks=pytest.mark.validate)])
def test_the_loop_does_its_own_holding_and_normalising(means, persistence):
    task = pwrl.Bandit(means=means, persistence=persistence, trials=400)
    intact, unheld, unnormalised = (
        pwrl.compare(
            task, pwrl.Learner(persistence=persistence), interventions=[Scale(*x)], **GROUP
        ).rms_q_error
        for x in (("stn", 1), ("thalamus->cortex", 0), ("stn", 0.6))
    )
    assert min(unheld, unnormalised) > 4 * intact


@pytest.mark.parametrize("shift", [-0.8, -0.3, 0, 0.4, 1])
def test_the_stn_and_gpe_give_the_log_sum_exp_of_a_held_cortex(shift):
    """By theory the STN's mean u solves u + log(1 + u) = shift, and 2 u is taken off."""
    circuit = replace(CIRCUIT, neurons=0, mismatch=0, warm_up=0, stimulus=1000)
    lift = pwrl.Stimulate("cortex", 5 * shift, phase="stimulus", unit="Hz")
    record = Recording([0], ["cortex", "stn"])
    result = pwrl.simulate(
        pwrl.Bandit(trials=1), circuit=circuit, interventions=[lift], record=record
    )
    held = result.sel(time=1200)
    due = logsumexp(held.cortex_rate / 5 - 8)
    u = held.stn_rate.mean().item() / 20 - 1
    assert u + np.log1p(u) == pytest.approx(due, abs=0.005)
    assert due == pytest.approx(shift, abs=0.02)
    assert abs(2 * u - due) < 0.15 * due**2 + 0.005  # the series' next term is due**2 / 8


def test_saturation_and_runaway_are_flagged():
    task = pwrl.Bandit(trials=5)
    assert "ceiling" in damaged("stn", 1, task, circuit=replace(CIRCUIT, ceiling=72)).out_of_range
    assert "ran away" in damaged("output", 0.5, task).out_of_range


def test_noise_and_mismatch_follow_the_seed_and_the_subject_alone():
    task = pwrl.Bandit(trials=20)
    many = pwrl.simulate(task, circuit=CIRCUIT, subjects=40, workers=2)
    np.testing.assert_allclose(
        many.q[:2], pwrl.simulate(task, circuit=CIRCUIT, subjects=2).q, atol=1e-6
    )
    assert len(np.unique(many.belief_sum[:, 0])) == 40


def choose(values, beta=4, feedback=False, **options):
    task = pwrl.Schedule(means=[[values]] * 80, feedback=[feedback] * 80, reward_model="bernoulli")
    changes = [Scale("action_striatum", options.pop("striatum", 1))]
    learner = pwrl.Learner(q0=[values], alpha=0.2)
    return pwrl.compare(
        task,
        learner,
        policy=pwrl.Softmax(beta),
        circuit=CIRCUIT,
        interventions=changes,
        subjects=32,
    )


@pytest.mark.parametrize(
    ("values", "beta"),
    [((0.5, 0.5), 4), ((0.6, 0.4), 4), ((0.8, 0.2), 4), ((0.2, 0.4), 10), ((0.9, 0.1), 1)],
)
def test_the_loop_chooses_as_softmax_does(values, beta):
    result = choose(values, beta)
    assert (result.choice == 0).mean() == pytest.approx(
        expit(beta * (values[0] - values[1])), abs=0.04
    )
    assert result.passed


def test_conflict_slows_a_choice_and_a_silent_striatum_ends_responses():
    hard, easy = choose((0.5, 0.5)), choose((0.9, 0.1))
    assert hard.reaction_time.mean() > easy.reaction_time.mean() + 100
    mute = choose((0.6, 0.4), striatum=0)
    assert hard.responded.mean() > 0.95 > 0.05 > mute.responded[:, :10].mean()
    np.testing.assert_array_equal(mute.reaction_time.isnull(), ~mute.responded)


def test_a_value_is_the_difference_of_two_active_positive_weights():
    result = choose((0.7, 0.4), feedback=True)
    direct, indirect = result.direct_weight, result.indirect_weight
    np.testing.assert_allclose(direct - indirect, result.q.sel(engine="circuit"), atol=1e-12)
    assert min(direct.min(), indirect.min()) > 0
    assert indirect[:, -1].mean() > 0.1
    taken = result.action == result.choice
    assert indirect.diff("trial").where(taken & (result.reward == 0)).mean() > 0.03
    assert direct.diff("trial").where(taken & (result.reward == 1)).mean() > 0.02
    assert result.rms_q_error < 0.03


@pytest.mark.validate
def test_it_learns_the_way_through_a_small_gridworld():
    task = pwrl.Gridworld(map="S.D\n..G", episodes=40)
    result = pwrl.compare(task, pwrl.Learner("pwrl-variance", alpha=0.2), **GROUP)
    assert result.passed, result.failed
    assert result.episode_moves[:, -10:].mean() < 0.6 * result.episode_moves[:, :2].mean()


def test_it_accumulates_evidence():
    assert pwrl.compare(pwrl.RandomDots(trials=60, threshold=0.9, duration=1500), **GROUP).passed


def test_disease_needs_this_circuit():
    with pytest.raises(pwrl.InputError, match="PhysiologicalCircuit"):
        pwrl.simulate(pwrl.Bandit(), interventions=[pwrl.Depletion()])


def test_the_ideal_circuit_names_its_gpi():
    with pytest.raises(pwrl.InputError, match="Did you mean 'output'"):
        pwrl.simulate(pwrl.Bandit(), interventions=[pwrl.Scale("GPi", 0.5)])


@pytest.mark.parametrize(("means", "is_frozen"), [([4], True), ([6, 2], False)])
def test_no_gain_is_tuned_without_a_probe(means, is_frozen):
    circuit = pwrl.PhysiologicalCircuit(freeze_homeostasis=is_frozen, warm_up=20 * is_frozen)
    circuit = circuit.add(Readout("gain", "stn_slope"))
    assert not pwrl.simulate(pwrl.Bandit(means=means, trials=3), circuit=circuit).gain.any()
