"""The circuit against the algorithm, each running free from its own values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pwrl


def largest_error(task, learner=None, **options):
    result = pwrl.compare(task, learner, **options)
    # Measured here, not taken from the attributes that the product computes.
    return max(float(abs(result[name].diff("engine")).max()) for name in ("posterior", "q"))


@pytest.mark.parametrize(
    "rule", ["winner-takes-all", "confidence-weighted", "pwrl", "pwrl-variance"]
)
@pytest.mark.parametrize(
    "task", [pwrl.Bandit(), pwrl.Switching(rho=0.9)], ids=["bandit", "switching"]
)
def test_every_rule_over_2000_trials(task, rule):
    assert largest_error(task, pwrl.Learner(rule)) < 1e-4


@pytest.mark.parametrize(
    ("model", "means"),
    [
        ("bernoulli", (0.8, 0.2)),
        ("exponential", (6, 2)),
        ("poisson", (300, 2)),
        ("student-t", (6, 2)),
    ],
)
def test_every_reward_model(model, means):
    assert largest_error(pwrl.Bandit(means=means, reward_model=model, trials=1000)) < 1e-4


@pytest.mark.parametrize(
    ("task", "learner"),
    [
        (pwrl.Bandit(means=range(0, 20, 2), rho=0.6), None),
        (pwrl.Bandit(rho=1), None),
        (pwrl.Bandit(means=(1006, 1002)), None),
        (pwrl.Bandit(means=(1006, 1002)), pwrl.Learner(q0=(0, 1))),
        (pwrl.Bandit(rho=0.5), pwrl.Learner("winner-takes-all")),
    ],
    ids=["ten states", "certain", "rewards near 1000", "rewards far from q0", "tied priors"],
)
def test_hard_cases(task, learner):
    assert largest_error(task, learner) < 1e-3


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 1e-15, 0.5]) | st.floats(0.001, 0.999),
            st.sampled_from([-48, 56]) | st.floats(0, 8),
        ),
        min_size=1,
        max_size=20,
    )
)
def test_any_priors_with_outliers_50_sd_away(trials):
    table = pd.DataFrame(
        [(p, 1 - p, r) for p, r in trials], columns=["prior_0", "prior_1", "reward"]
    )
    circuit, algorithm = (
        pwrl.replay(table, pwrl.Learner(q0=(6, 2)), engine=x) for x in ("circuit", "algorithm")
    )
    np.testing.assert_allclose(circuit, algorithm, atol=1e-3)


def test_only_the_variance_learner_follows_a_switch_in_both_engines():
    task = pwrl.Switching(rho=0.9)
    for rule, ends_near in (("pwrl", [2, 6]), ("pwrl-variance", [6, 2])):
        assert (abs(pwrl.compare(task, pwrl.Learner(rule)).final_q.squeeze() - ends_near) < 1).all()


def test_the_circuit_chooses_in_a_bandit_with_actions():
    task = pwrl.Bandit(means=[[4, -1], [-2, 3]], trials=600)
    result = pwrl.compare(task, policy=pwrl.Softmax(2))
    assert result.passed
    assert (result.choice == result.algorithm_choice).all()
    assert (result.choice == result.prior[0].argmax("state"))[:, 300:].mean() > 0.95


def test_tied_values_with_separate_rates():
    rng = np.random.default_rng(0)
    p = rng.random(200)
    table = pd.DataFrame(
        {
            "prior_0": p,
            "prior_1": 1 - p,
            "action": rng.integers(2, size=200),
            "reward": rng.integers(2, size=200),
        }
    )
    learner = pwrl.Learner(reward_model="bernoulli", alpha=0.3, alpha_unrewarded=0.1, tied=True)
    np.testing.assert_allclose(
        pwrl.replay(table, learner), pwrl.replay(table, learner, engine="algorithm"), atol=1e-4
    )


def test_real_trials(public_data):
    table = public_data / "gabor_bandit" / "trials.csv"
    learner = pwrl.Learner(reward_model="bernoulli", alpha=0.3, q0=0.5)
    circuit, algorithm = (
        pwrl.replay(table, learner, engine=x).iloc[:, -4:] for x in ("circuit", "algorithm")
    )
    assert len(circuit) == 15_600
    np.testing.assert_allclose(circuit, algorithm, atol=1e-4)


def test_exploring_leaves_no_trace_in_the_next_choice_and_a_hasty_choice_is_reported():
    task = pwrl.Bandit(means=[[6, 2], [2, 6]], trials=300)
    slow = pwrl.Circuit(tau_output=20, settle=1000)
    assert pwrl.compare(task, circuit=slow).clear_choices_that_differ == 0
    # With a flat belief, the slow output nuclei harm nothing but the choice.
    flat = pwrl.Bandit(means=task.means, rho=0.5)
    hasty = pwrl.Circuit(tau_output=400, settle=30_000)
    with pytest.raises(pwrl.OperatingRangeError, match="action channels had not settled"):
        pwrl.simulate(flat, "confidence-weighted", circuit=hasty)


def test_an_alpha_of_one_agrees_by_default():
    task = pwrl.Bandit(means=(0.8, 0.2), reward_model="bernoulli", trials=12)
    assert largest_error(task, pwrl.Learner(alpha=1), subjects=8) < 1e-4
