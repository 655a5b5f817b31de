import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import pwrl
from pwrl._streams import Streams

LEFT, RIGHT, UP, DOWN = range(4)


def algorithm(task, learner=None, **options):
    return pwrl.simulate(task, learner, engine="algorithm", **options)


@given(st.integers(0, 2**63 - 1), st.integers(0, 20), st.integers(0, 3))
def test_any_stretch_of_a_stream_can_be_read_by_itself(seed, trial, subject):
    whole = Streams(seed).uniform("x", range(4), range(21), 3)
    part = Streams(seed).uniform("x", range(subject, 4), range(trial, 21), 3)
    np.testing.assert_array_equal(part, whole[subject:, trial:])


def test_the_bandit_has_its_stated_statistics():
    result = algorithm(pwrl.Bandit(means=(0, 5, 9), rho=0.7, sd=2), subjects=20)
    assert float((result.prior.argmax("state") == result.true_state).mean()) == pytest.approx(
        0.7, abs=0.01
    )
    np.testing.assert_allclose(
        np.bincount(result.true_state.values.ravel()) / 40_000, 1 / 3, atol=0.01
    )
    noise = result.reward.values - np.array([0, 5, 9])[result.true_state]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 2), abs=0.03)


def test_means_change_after_each_switch():
    task = pwrl.Switching(means=(1, 2, 3), switches=(2, 3), trials=4, sd=1e-9)
    result = algorithm(task, pwrl.Learner(v0=1)).squeeze()
    assert result.true_mean.values.tolist() == [[1, 2, 3], [1, 2, 3], [3, 1, 2], [2, 3, 1]]
    np.testing.assert_allclose(result.reward, result.true_mean.isel(state=result.true_state))
    moved = algorithm(pwrl.Switching(switches=[1], means_after=[[7, 8]], trials=2))
    assert moved.true_mean.squeeze().values.tolist() == [[2, 6], [7, 8]]


def test_the_seed_decides_the_result():
    first, again, other = (algorithm(pwrl.Bandit(trials=9), seed=x) for x in (1, 1, 2))
    assert first.identical(again)
    assert not first.reward.equals(other.reward)


def test_exact_values_of_the_cliff_world():
    q = pwrl.Gridworld(slip=0).optimal_q()
    np.testing.assert_allclose(q[0], [10.7358, -50, 10.7358, 12.8644], atol=1e-4)
    np.testing.assert_allclose(q[10], [12.8644, 2.5093, 10.7358, 15.0146], atol=1e-4)


def test_exact_values_with_slips_by_hand():
    q = pwrl.Gridworld(map="SG", slip=0.5, gamma=0.9).optimal_q()
    assert q[0, RIGHT] == pytest.approx((0.5 * 50 - 0.5 * 2) / (1 - 0.45))


@pytest.mark.parametrize(
    "rule", ["winner-takes-all", "confidence-weighted", "pwrl", "pwrl-variance"]
)
def test_with_a_certain_cell_every_rule_is_tabular_q_learning(rule):
    task = pwrl.Gridworld(rho=1, episodes=30)
    run = algorithm(task, pwrl.Learner(rule)).squeeze()
    q = np.zeros((60, 4))
    for cell, action, reward, reached in zip(
        *(run[x].values for x in ("cell", "choice", "reward", "next_cell")), strict=True
    ):
        future = 0 if 0 < reached < 10 else q[reached].max()
        q[cell, action] += 0.05 * (reward + 0.99 * future - q[cell, action])
    np.testing.assert_array_equal(run.final_q, q)


@pytest.mark.parametrize("prior", ["cue", "filter"])
def test_the_cue_and_the_slips_have_their_stated_rates(prior):
    run = algorithm(pwrl.Gridworld(rho=0.6, prior=prior, episodes=150), keep=["prior"]).squeeze()
    onward = ~run.terminal.values[run.next_cell]
    assert (run.cue == run.next_cell).values[onward].mean() == pytest.approx(0.6, abs=0.02)
    assert not run.terminal.values[run.cue.values[onward]].any()
    downward = (run.choice == DOWN) & (run.cell < 50)
    assert (run.cell == run.next_cell).values[downward].mean() == pytest.approx(0.2, abs=0.03)
    if prior == "filter":  # a Bayes filter is calibrated
        hits = run.prior.argmax("state") == run.cell
        assert float(hits.mean()) == pytest.approx(float(run.prior.max("state").mean()), abs=0.02)


def test_subjects_that_finish_early_are_padded():
    result = algorithm(pwrl.Gridworld(episodes=5), subjects=4)
    moves = result.episode_moves.sum("episode")
    np.testing.assert_array_equal((result.choice >= 0).sum("trial"), moves)
    np.testing.assert_allclose(result.reward.sum("trial"), result.episode_return.sum("episode"))
    np.testing.assert_array_equal(result.q.isel(trial=moves - 1), result.final_q)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("..\n.G", "no start on lines 1 to 2"),
        ("S..\n\n.G", "Line 3 .* has 2 cells"),
        ("S.\n.X", "Line 2 .* unknown symbol 'X'"),
        ("S.\nS.", "Line 2 .* second start"),
        ("S" + "." * 99 + ("\n" + "." * 100) * 10_000, "Line 5 .* past 400 cells"),
    ],
    ids=["start", "ragged", "symbol", "two starts", "size"],
)
def test_a_bad_map_is_refused_with_its_line(text, message):
    with pytest.raises(pwrl.InputError, match=message):
        pwrl.Gridworld(map=text)


def test_a_map_can_have_its_own_kinds_of_cell():
    task = pwrl.Gridworld(map="S W\r\n", cells={"W": {"mean": 7, "terminal": True}}, slip=0)
    assert task.optimal_q()[0, RIGHT] == 7


@pytest.mark.parametrize("name", ["Bandit", "Switching", "Gridworld"])
def test_gymnasium_accepts_the_environments(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(f"pwrl/{name}-v0", render_mode=None).unwrapped, skip_render_check=True)


def test_a_rules_name_stands_for_its_learner():
    by_name, by_value = (
        pwrl.simulate(pwrl.Bandit(trials=5), learner, engine="algorithm")
        for learner in ("winner-takes-all", pwrl.Learner("winner-takes-all"))
    )
    assert by_name.identical(by_value)


def test_termination_and_truncation_are_kept_apart():
    world = gym.make("pwrl/Gridworld-v0", slip=0, max_moves=2)
    world.reset(seed=0)
    assert world.step(RIGHT)[1:4] == (-50, True, False)
    world.reset()
    assert [world.step(DOWN)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    bandit = gym.make("pwrl/Bandit-v0", trials=2, means=[[0, 100], [0, 100]])
    bandit.reset(seed=0)
    steps = [bandit.step(1) for _ in range(2)]
    assert [step[2:4] for step in steps] == [(False, False), (False, True)]
    assert steps[0][1] > 90


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pwrl.Bandit(rho=1.5), "Bandit.rho must be .* at most 1, not 1.5"),
        (lambda: pwrl.Bandit(trials=2.5), "whole number"),
        (lambda: pwrl.Bandit(means=[[1, 2], [3]]), "equally long"),
        (lambda: pwrl.Bandit(means=[]), "number of states"),
        (lambda: pwrl.Bandit(reward_model="bernoulli"), "from 0 to 1"),
        (lambda: pwrl.Learner("pwlr"), "Did you mean 'pwrl'"),
        (lambda: pwrl.Learner(alpha=float("nan")), "finite"),
        (lambda: pwrl.Circuit(dt=6), "shortest time constant"),
        (lambda: pwrl.Circuit(hold=100.2), "multiple of the time step"),
        (lambda: algorithm(pwrl.Bandit(), pwrl.Learner(q0=(1, 2, 3))), "2 states"),
        (lambda: algorithm(pwrl.Bandit(), pwrl.Learner(reward_model="poisson")), "cannot take"),
        (lambda: algorithm(pwrl.Bandit(trials=10**9), subjects=10**4), "GB of memory"),
        (lambda: algorithm(pwrl.Bandit(), record=pwrl.Recording()), "need the circuit"),
        (lambda: pwrl.simulate(pwrl.Bandit(), pwrl.Learner("online-em")), "algorithm engine"),
        (lambda: pwrl.simulate(pwrl.Gridworld(), policy=pwrl.BayesUCB()), "algorithm engine"),
        (lambda: algorithm(pwrl.Bandit(means=(1e200, 0))), "Trial 0 .*no longer finite"),
        (
            lambda: algorithm(
                pwrl.Bandit(means=np.eye(2), reward_model="bernoulli"),
                pwrl.Learner(tied=True, q0=0.2),
            ),
            "q0 of 0.5",
        ),
        (lambda: pwrl.replay("table.csv", 0.3), "a pwrl.Learner"),
        (lambda: pwrl.simulate("bandit"), "such as pwrl.Bandit"),
    ],
)
def test_bad_parameters_are_refused(make, message):
    with pytest.raises(pwrl.InputError, match=message):
        make()


def test_a_run_that_ends_before_its_switch_says_so_once(caplog):
    pwrl.Switching(trials=124, switches=[123])
    assert not caplog.messages
    pwrl.sweep(pwrl.Switching(trials=123, switches=[123]), over={}, engine="algorithm")
    (notice,) = caplog.messages
    assert "before its switch at 123" in notice
