import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import pwrl
from pwrl.learners import updates
from pwrl.learners.parameters import complete
from pwrl.learners.rewards import REWARD_MODELS
from pwrl.learners.rule import Successor
from pwrl.learners.rules import RULES, make_agent

weights = st.lists(st.sampled_from([0, 1e-200, 0.1, 0.5, 1, 3]), min_size=2, max_size=6).filter(any)


def step(rule, prior, reward, n_actions=1, action=0, **parameters):
    agent = make_agent(complete(pwrl.Learner(rule, **parameters), len(prior), n_actions), 1)
    weight, _ = agent._learn(
        np.array([prior], float), np.array([action]), np.array([reward], float)
    )
    return weight[0], agent


@pytest.mark.parametrize(
    ("rule", "weight"),
    [
        ("winner-takes-all", [1, 0]),
        ("confidence-weighted", [0.9, 0.1]),
        ("pwrl", [0.003010, 0.996990]),  # eq. 4.1
        ("online-em", [0.003010 / 0.9, 9.96990]),
    ],
)
def test_the_papers_worked_example(rule, weight):
    given_weight, agent = step(rule, [0.9, 0.1], 6, q0=(2, 6), alpha=0.5)
    np.testing.assert_allclose(given_weight, weight, rtol=1e-4)
    np.testing.assert_allclose(agent.q.ravel(), [2 + 0.5 * weight[0] * 4, 6], rtol=1e-5)


@pytest.mark.parametrize(
    ("reward", "q"),
    [
        (1, [0.8 + 0.1 * 6 / 7 * 0.2, 0.2 + 0.1 / 7 * 0.8]),
        (0, [0.8 - 0.08 * 3 / 11, 0.2 - 0.02 * 8 / 11]),
    ],
)
def test_bernoulli_update_by_hand(reward, q):
    _, agent = step("pwrl", [0.6, 0.4], reward, q0=(0.8, 0.2), alpha=0.1, reward_model="bernoulli")
    np.testing.assert_allclose(agent.q.ravel(), q)


def test_variance_moves_toward_the_squared_error_before_the_update_and_has_a_floor():
    _, agent = step("pwrl-variance", [1, 0], 3, q0=0, v0=1, alpha=0.5)
    np.testing.assert_allclose(agent.variance.ravel(), [5, 1])
    _, agent = step("pwrl-variance", [1, 0], 0, q0=0, v0=1, alpha=0.9, variance_floor=0.25)
    np.testing.assert_allclose(agent.variance.ravel(), [0.25, 1])


def test_tied_values_move_together_and_unrewarded_trials_have_their_own_rate():
    options = {"q0": 0.5, "alpha": 0.9, "alpha_unrewarded": 0.2, "tied": True}
    _, agent = step("winner-takes-all", [0.3, 0.7], 0, n_actions=2, **options)
    np.testing.assert_allclose(agent.q[0], [[0.6, 0.4], [0.4, 0.6]])


@pytest.mark.parametrize("rule", RULES)
@given(weights=weights, reward=st.floats(-1000, 1000))
def test_every_learner_moves_only_possible_states_of_the_action_toward_the_reward(
    rule, weights, reward
):
    prior = np.array(weights) / sum(weights)
    q0 = np.linspace(-3, 3, len(prior))
    weight, agent = step(rule, prior, reward, n_actions=2, action=1, q0=q0, switch_threshold=1e9)
    change = agent.q[0] - q0[:, None]
    assert np.isfinite(agent.q).all()
    assert not change[:, 0].any()
    assert not change[prior == 0].any()
    expected = prior @ q0 if rule == "belief-td" else q0  # it has one error for all states
    assert (change[:, 1] * (reward - expected) >= -1e-12).all()
    assert (prior @ weight if rule == "online-em" else weight.sum()) == pytest.approx(1)


@given(weights=weights, reward=st.floats(-5, 5))
def test_online_em_is_pwrl_divided_by_the_prior(weights, reward):
    prior = (np.array(weights) + 0.01) / (np.array(weights) + 0.01).sum()
    q0 = np.arange(len(prior))
    em, plain = (step(x, prior, reward, q0=q0)[1].q.ravel() - q0 for x in ("online-em", "pwrl"))
    np.testing.assert_allclose(em * prior, plain, atol=1e-12)


def test_online_em_leaves_the_range_of_a_probability():
    options = {"q0": (0.1, 0.9), "alpha": 0.2, "reward_model": "bernoulli"}
    assert step("online-em", [0.99, 0.01], 1, **options)[1].q[0, 1, 0] == pytest.approx(
        0.9 + 0.02 * 0.9 / 0.108
    )
    assert step("pwrl", [0.99, 0.01], 1, **options)[1].q.max() < 1


def test_an_outlier_does_not_underflow():
    assert step("pwrl", [0.5, 0.5], 1e4, q0=(0, 1))[0].tolist() == [0, 1]


def test_equal_priors_go_to_the_first_state():
    assert updates.winner(np.array([0.2, 0.4, 0.4 + 1e-15])).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("normal", stats.norm(0.7, 2)),
        ("bernoulli", stats.bernoulli(0.7)),
        ("exponential", stats.expon(scale=0.7)),
        ("poisson", stats.poisson(0.7)),
        ("student-t", stats.t(3, 0.7, 2)),
    ],
)
def test_reward_models_match_scipy(name, distribution):
    model, chances = REWARD_MODELS[name], np.linspace(0.013, 0.993, 15)
    rewards = model.quantile(chances, 0.7, 4.0)
    np.testing.assert_allclose(rewards, distribution.ppf(chances), rtol=1e-6)
    expected = distribution.logpmf(rewards) if model.discrete else distribution.logpdf(rewards)
    np.testing.assert_allclose(model.log_density(rewards, 0.7, 4.0), expected)


def test_swap_evidence_is_the_likelihood_ratio_of_the_swapped_values():
    prior, likelihood = np.array([0.7, 0.2, 0.1]), np.array([0.01, 0.3, 0.05])
    evidence = updates.swap_evidence(prior, np.log(likelihood))
    assert evidence[0, 1] == pytest.approx(
        np.log(prior @ likelihood[[1, 0, 2]] / (prior @ likelihood))
    )


@pytest.mark.parametrize("rho", [0.6, 0.8, 0.99])
@pytest.mark.parametrize("kind", [pwrl.Bandit, pwrl.Switching])
def test_the_switch_detector_ends_correct(kind, rho):
    result = pwrl.simulate(
        kind(rho=rho), pwrl.Learner("pwrl-cusum"), engine="algorithm", subjects=300, keep=[]
    )
    assert (abs(result.final_q - result.true_mean[-1]) < 2).all("state").mean() >= 0.98


def test_the_switch_detector_undoes_a_rotation_of_three_states():
    task = pwrl.Switching(means=(0, 4, 8), rho=0.7)
    result = pwrl.simulate(
        task, pwrl.Learner("pwrl-cusum"), engine="algorithm", subjects=100, keep=[]
    )
    assert (abs(result.final_q - result.true_mean[-1]) < 2).all("state").mean() >= 0.95


def test_the_sequential_test_stops_at_the_first_crossing():
    samples = np.log([[2, 1], [1, 2], [3, 1], [3, 1], [1, 100]])
    beliefs = updates.posterior(np.array([0.5, 0.5]), samples.cumsum(0))
    taken, decided = updates.sequential_test(beliefs, 0.85)
    assert (taken, decided) == (4, True)
    np.testing.assert_allclose(beliefs[taken - 1], [0.9, 0.1])
    # Odds of 9 came nearer to the threshold's 17 / 3 than the odds of 3 before them.
    assert updates.closest_call(beliefs, taken, 0.85) == pytest.approx(np.log(9 * 3 / 17))


@pytest.mark.parametrize(
    ("rule", "next_value"), [("winner-takes-all", 20), ("pwrl", 0.25 * 4 + 0.75 * 20)]
)
def test_the_target_weighs_next_states_as_the_rule_weighs_present_ones(rule, next_value):
    agent = make_agent(complete(pwrl.Learner(rule, q0=[[0, 4], [20, 8]], alpha=1), 2, 2), 1)
    onward = Successor(np.array([[0.25, 0.75]]), np.array([False]), 0.5)
    agent._learn(np.array([[1.0, 0]]), np.array([0]), np.array([3.0]), onward)
    assert agent.q[0, 0, 0] == 3 + 0.5 * next_value


def test_bayesian_q_follows_the_articles_update():
    agent = make_agent(complete(pwrl.Learner("bayesian-q", v0=50), 2, 1, reward_unit=1), 1)
    onward = Successor(np.array([[0.0, 1]]), np.array([False]), 0.99)
    mean, variance, seen = 0, 50, [3]  # the first reward counts twice
    for reward in (3.0, -1.0, 4.0):
        agent._learn(np.array([[1.0, 0]]), np.array([0]), np.array([reward]), onward)
        seen.append(reward)
        noise = np.var(seen) + 0.99 * 50
        alpha = (variance + 0.001) / (variance + 0.001 + noise)
        mean, variance = mean + alpha * (reward - mean), alpha * noise
        np.testing.assert_allclose([agent.q[0, 0, 0], agent.variance[0, 0, 0]], [mean, variance])


def test_myopic_vpi_is_the_expected_gain_of_knowing_the_value():
    mean, sd = np.array([1.0, 0.5, -1.0]), np.array([0.5, 1.0, 2.0])
    gains = [lambda x: max(0.5 - x, 0), lambda x: max(x - 1, 0), lambda x: max(x - 1, 0)]
    expected = [
        m
        + integrate.quad(
            lambda x, g=g, m=m, s=s: g(x) * stats.norm.pdf(x, m, s), -20, 20, points=[0.5, 1]
        )[0]
        for g, m, s in zip(gains, mean, sd, strict=True)
    ]
    np.testing.assert_allclose(
        pwrl.MyopicVPI()._scores(mean, sd**2, None, None), expected, rtol=1e-6
    )
