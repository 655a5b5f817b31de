import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import pwrl
from pwrl.learners import (
    effective_timesteps,
    expected_kl,
    fixed_point,
    implicit_epsilon,
    mean_field,
)
from pwrl.learners.policies import choose


def test_fixed_points_by_hand():
    np.testing.assert_allclose(fixed_point("winner-takes-all", (6, 2), 0.8), [5.2, 2.8])
    np.testing.assert_allclose(fixed_point("confidence-weighted", (6, 2), 0.8), [4.72, 3.28])


@pytest.mark.parametrize("rule", ["winner-takes-all", "confidence-weighted", "pwrl"])
def test_learners_settle_at_their_fixed_points_with_three_states(rule):
    task = pwrl.Bandit(means=(0, 2, 4), rho=0.8, trials=1500)
    result = pwrl.simulate(
        task, pwrl.Learner(rule, alpha=0.02), engine="algorithm", subjects=200, keep=[]
    )
    np.testing.assert_allclose(
        result.final_q.mean("subject")[:, 0], fixed_point(rule, task.means, 0.8), atol=0.05
    )


@pytest.mark.parametrize(("rho", "divergence"), [(0.6, 0.0755), (0.8, 0.7709), (0.9, 1.617)])
def test_divergence_at_the_swapped_values_matches_an_independent_calculation(rho, divergence):
    assert expected_kl((6, 2), (2, 6), rho) == pytest.approx(divergence, rel=1e-3)


def test_divergence_with_a_certain_state_is_half_the_mean_squared_error():
    assert expected_kl((3, 4), (2, 6), 1.0) == pytest.approx((1 + 4) / 4)


@pytest.mark.parametrize(
    ("assumed", "true"),
    [(x, x) for x in ("normal", "bernoulli", "exponential", "poisson")]
    + [("normal", "student-t"), ("normal", "exponential"), ("exponential", "poisson")],
)
@given(q=st.tuples(st.floats(0.1, 0.9), st.floats(0.1, 0.9)), rho=st.floats(0.55, 0.99))
def test_the_mean_field_descends_the_divergence(assumed, true, q, rho):
    arguments = {"means": (0.8, 0.3), "rho": rho, "reward_model": assumed, "true_model": true}
    q, nudge = np.array(q), 1e-5 * np.eye(2)
    gradient = (expected_kl(q + nudge, **arguments) - expected_kl(q - nudge, **arguments)) / 2e-5
    variance = {"normal": 1, "bernoulli": q * (1 - q), "exponential": q**2, "poisson": q}[assumed]
    # Appendix A.2: the field is minus the gradient over the Fisher information.
    np.testing.assert_allclose(mean_field(q, **arguments), -variance * gradient, atol=1e-6)


def test_the_mean_field_is_the_simulated_mean_update():
    learner = pwrl.Learner(q0=(3, 4), alpha=1)
    result = pwrl.simulate(pwrl.Bandit(trials=1), learner, engine="algorithm", subjects=20_000)
    step = result.final_q.mean("subject")[:, 0] - [3, 4]
    np.testing.assert_allclose(step, mean_field((3, 4), (6, 2), 0.8), atol=0.03)


def test_effective_timesteps():
    assert effective_timesteps(3, 0.5, sparsity=1) == (1 + 0.5 + 0.25) / 2
    assert effective_timesteps(7, 1) == 7


def test_implicit_epsilon_of_the_article_and_the_exact_one():
    assert implicit_epsilon([1, 0, 0, 0], 1, exact=False) == pytest.approx(0.290, abs=5e-4)
    assert implicit_epsilon([1, 0, 0, 0], 1) == pytest.approx(0.448, abs=5e-4)


def shares(policy, mean, variance=1.0, episode=0):
    draws = np.random.default_rng(0).random((200_000, len(mean) + 1))
    values = (np.tile(mean, (len(draws), 1)), np.array(variance))
    return np.bincount(
        choose(policy, values, draws, np.array(episode))[0], minlength=len(mean)
    ) / len(draws)


def test_sampling_explores_as_often_as_the_exact_implicit_epsilon():
    mean, variance = [0.2, 1.0, 0.9], [9, 1, 1e-4]
    assert 1 - shares(pwrl.QSampling(), mean, variance)[1] == pytest.approx(
        implicit_epsilon(mean, variance), abs=0.004
    )


def test_policies_choose_with_their_stated_probabilities():
    mean = [0.0, 1.0, 1.0, 0.5]
    np.testing.assert_allclose(
        shares(pwrl.Softmax(2), mean), softmax(2 * np.array(mean)), atol=0.004
    )
    np.testing.assert_allclose(
        shares(pwrl.EpsilonGreedy(0.2), mean), [0.05, 0.85, 0.05, 0.05], atol=0.004
    )
    decaying = pwrl.EpsilonGreedy(0.2, decay=0.01, minimum=0.04)
    assert shares(decaying, mean, episode=10)[0] == pytest.approx(0.025, abs=0.002)
    assert shares(decaying, mean, episode=99)[0] == pytest.approx(0.01, abs=0.002)
    assert shares(pwrl.BayesUCB(), mean, [1, 0.1, 0.2, 0.1])[0] == 1
