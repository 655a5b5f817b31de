"""The physiological circuit with any number of states and actions, and what it warns of."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

import pwrl
from helpers import slow
from pwrl.figures import draw

CIRCUIT = pwrl.PhysiologicalCircuit()


def spaced(n_states, gap, **changes):
    task = pwrl.Bandit(means=2 + gap * np.arange(n_states), trials=400)
    return pwrl.compare(task, circuit=replace(CIRCUIT, **changes), subjects=16)


def belief_sums(result):
    is_right = result.prior.sel(engine="circuit").argmax("state") == result.true_state
    return [result.belief_sum.where(x).mean().item() for x in (is_right, ~is_right)]


@pytest.mark.parametrize(
    ("n_states", "gap", "changes", "bounds"),
    [
        (2, 1, {}, (0.035, 0.035, 0.04)),
        (8, 2, {}, (0.03, 0.045, 0.2)),
        (8, 2, {"neurons": 0, "mismatch": 0}, (0.003, 0.01, 0.04)),
        slow(24, 0.5, {}, (0.055, 0.055, 0.3)),
    ],
)
def test_it_agrees_with_pwrl_and_its_beliefs_sum_to_one(n_states, gap, changes, bounds):
    result = spaced(n_states, gap, **changes)
    errors = result.step_error, result.mean_posterior_error, result.rms_q_error
    np.testing.assert_array_less(errors, bounds)
    whole = 1 - n_states * np.exp(-8)  # each belief unit leaves out the least belief
    assert belief_sums(result) == pytest.approx([whole, whole], abs=0.05)
    assert result.passed, result.verdict

    own = result.sel(engine="circuit").squeeze("action")
    before = own.q.shift(trial=1).fillna(np.mean(2 + gap * np.arange(n_states)))
    exact = softmax(np.log(own.prior) - (own.reward - before) ** 2 / 2, -1)
    by_hand = (abs(own.posterior - exact).sum("state") / 2).mean("trial").median()
    assert result.step_error == pytest.approx(by_hand.item())


@pytest.mark.validate
def test_each_mechanism_mends_its_own_fault():
    assert belief_sums(spaced(8, 2, misfit_feedback=1e-9))[1] < 0.8
    no_slopes = {f"{x}_slope.drive": "0" for x in ("sensory", "cortex", "stn", "thalamus")}
    assert spaced(8, 2, changes=no_slopes).step_error > 1.5 * spaced(8, 2).step_error


def choose(values, **changes):
    padded = np.pad(values, (0, 8 - len(values)))  # so that one build serves
    task = pwrl.Schedule(
        means=[[padded]] * 50,
        offered=[np.arange(8) < len(values)] * 50,
        feedback=[False] * 50,
        reward_model="bernoulli",
    )
    circuit = replace(CIRCUIT, reward=10, burst=10, plasticity=10, **changes)
    options = {"policy": pwrl.Softmax(4), "circuit": circuit, "subjects": 32}
    return pwrl.compare(task, pwrl.Learner(q0=[padded]), **options)


@pytest.mark.validate
@pytest.mark.parametrize(
    "values",
    [
        [0.8, 0.2],
        [0.6, 0.5, 0.1],
        [0.8, 0.6, 0.4, 0.2],
        [0.8, 0.2, 0.2, 0.2],
        [0.8] + [0.2] * 7,
        [0.8] * 4 + [0.2] * 4,
        [0.5] * 8,
    ],
)
def test_choices_are_softmax_and_in_time(values):
    result = choose(values)
    made = result.choice.values[result.responded.values]
    shares = np.bincount(made) / len(made)
    np.testing.assert_allclose(shares, softmax(4 * np.array(values)), atol=0.07)
    assert result.responded.mean() > 0.95
    assert result.passed, result.verdict


def test_a_circuit_that_never_responds_fails_and_the_user_is_told(caplog):
    assert choose([0.8, 0.2], deadline=1).failed == "responded"
    assert "100% of the choices were not made by the deadline" in caplog.text


def test_a_circuit_that_never_learns_fails_however_little_there_is_to_learn():
    task, learner = pwrl.Bandit(means=(1, 0), sd=4, rho=1, trials=200), pwrl.Learner(alpha=0.01)
    changes = [pwrl.Scale("dopamine", 0)]
    result = pwrl.compare(task, learner, circuit=CIRCUIT, interventions=changes)
    assert "q" in result.failed
    assert abs(result.learning_gain) < 0.01


def test_subjects_who_stray_are_named():
    result = pwrl.compare(pwrl.Bandit(rho=0.6, trials=300), circuit=CIRCUIT, subjects=16)
    is_swapped = np.sign(result.final_q.diff("state")).prod("engine").squeeze() < 0
    assert result.swapped_subjects == is_swapped.sum() > 0
    apart = abs(result.final_q.diff("engine")).max(["engine", "state", "action"])
    np.testing.assert_allclose(result.final_q_error, apart)
    assert result.strayed[is_swapped].all()
    named = ", ".join(map(str, np.flatnonzero(result.strayed)))
    assert result.verdict.startswith(f"{result.strayed.sum().item()} of 16 subjects strayed")
    assert f"({named})" in result.verdict
    assert f"strayed: {named}." in " ".join(draw(result).get_supxlabel().split())
    assert result.passed


def test_a_persistent_belief_drifts_little_and_a_run_that_drifts_fails():
    task = pwrl.Schedule(means=[[6, 2]] * 400, sd=10, rho=0.5, true_state=np.arange(400) // 100 % 2)
    learner = pwrl.Learner(alpha=0, q0=(6, 2), persistence=0.99)
    usual, noisy = (
        pwrl.compare(task, learner, circuit=pwrl.PhysiologicalCircuit(**x), subjects=16)
        for x in ({}, {"neurons": 200})
    )
    # Step errors make a random walk, which the prior's leak and the weak rewards pull back within
    # some 50 trials. The errors that homeostasis leaves add up to about as much again.
    assert usual.mean_posterior_error < 2 * np.sqrt(50) * usual.step_error < 0.2
    assert usual.passed
    assert (noisy.mean_posterior_error > 0.15, "drift" in noisy.failed) == (True, True)
    assert f"posteriors differ by {noisy.mean_posterior_error:.2g}" in noisy.verdict


@pytest.mark.parametrize(
    ("task", "options", "notice"),
    [
        (pwrl.Bandit(means=(502, 500)), {}, ""),
        (pwrl.Bandit(sd=0.1), {}, "for its likelihoods"),
        (
            pwrl.Bandit(means=[[1000, 0]]),
            {"policy": pwrl.Softmax(1)},
            "raise PhysiologicalCircuit.neurons",
        ),
        (pwrl.Bandit(means=range(0, 16, 2)), {}, ""),
        (pwrl.Gridworld(), {}, ""),
    ],
)
def test_a_warning_comes_before_the_run(task, options, notice, caplog, monkeypatch):
    monkeypatch.setattr("pwrl.circuit.backend.runner.prepare", None)
    with pytest.raises(TypeError, match="not callable"):
        pwrl.simulate(task, circuit=CIRCUIT, **options)
    assert len(caplog.messages) == bool(notice)
    assert notice in caplog.text
