import numpy as np
import pytest

import pwrl

SHORTCUT = [10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 9]
GREEDY = {"engine": "algorithm", "policy": pwrl.EpsilonGreedy(0)}


def follow(task, q):
    return pwrl.simulate(task, pwrl.Learner(q0=q, alpha=0), **GREEDY)


def test_three_routes_by_hand_in_both_accountings():
    task = pwrl.Gridworld(rho=1, slip=0, episodes=1)
    rightward = np.tile([0, 1, 0, 0], (60, 1))
    shortcut = rightward.copy()
    shortcut[0, 3] = shortcut[19, 2] = 2
    assert follow(task, shortcut).next_cell.values.tolist() == [SHORTCUT]
    for q, correct, article in ((task.optimal_q(), 0, 0), (shortcut, 14, 1), (rightward, 68, 20)):
        result = follow(task, q)
        assert pwrl.regret(result).item() == correct
        assert pwrl.regret(result, accounting="article").item() == article


def test_slips_lower_the_best_return():
    # Each slip costs 2, and a move slips 0.2 / 0.8 times on average.
    task = pwrl.Gridworld(map="SG", episodes=20)
    result = pwrl.simulate(task, pwrl.Learner(q0=[[0, 1, 0, 0]] * 2, alpha=0), subjects=3, **GREEDY)
    np.testing.assert_allclose(pwrl.regret(result), 2 * (result.episode_moves - 1) - 0.5)
    with pytest.raises(pwrl.InputError, match="only its own map"):
        pwrl.regret(result, accounting="article")


def test_a_bandit_is_refused():
    with pytest.raises(pwrl.InputError, match="gridworld"):
        pwrl.regret(pwrl.simulate(pwrl.Bandit(trials=2), engine="algorithm"))
