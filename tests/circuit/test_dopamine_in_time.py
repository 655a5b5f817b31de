"""The pooled dopamine rate follows outcomes, and in a world the temporal-difference error."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pwrl

CIRCUIT = pwrl.PhysiologicalCircuit()


def response(result, on, by=None):
    found = pwrl.analyse(result, "aligned", on=on, by=by, window=(30, 190))
    return found.vta.mean("time") - CIRCUIT.dopamine_tonic


def test_the_response_follows_the_outcome_and_does_not_depend_on_its_delay():
    task = pwrl.Bandit(means=[0.7], reward_model="bernoulli", delay=(300, 2500), trials=60)
    record = pwrl.Recording(range(60), "vta")
    result = pwrl.simulate(task, pwrl.Learner(alpha=0), circuit=CIRCUIT, record=record, subjects=16)
    found = pwrl.analyse(result, "tuning", x="delay", by="rewarded", window=(30, 190))
    assert np.ptp(found.x.values) > 1500
    np.testing.assert_allclose(found.y.sel(condition=True), 6 + CIRCUIT.vta_gain * 0.3, rtol=0.07)
    np.testing.assert_allclose(found.y.sel(condition=False), 0, atol=0.5)


@pytest.mark.parametrize("q0", [1, 0.4])
def test_in_a_world_only_a_change_of_expectation_moves_it(q0):
    """Three bins of waiting lead to a reward of 1, and every bin is thought to be worth q0."""
    chain = np.eye(5, k=1)
    chain[4, 4] = 1
    task = pwrl.World(
        transitions=chain[:, None],
        rewards=[0, 0, 0, 0, 1],
        start=[1, 0, 0, 0, 0],
        terminal=[4],
        gamma=1,
        episodes=2,
    )
    record = pwrl.Recording(range(4, 8), "vta")
    learner = pwrl.Learner("pwrl", alpha=0, q0=q0, v0=0.1)
    result = pwrl.simulate(task, learner, circuit=CIRCUIT, record=record, subjects=16)
    # The error of a move that only waits is 0. Over the move, the rate is then the tonic one.
    waiting = result.vta_rate[:, 1:3].mean(["recorded_trial", "time"])
    assert stats.ttest_1samp(waiting, CIRCUIT.dopamine_tonic).pvalue > 0.001
    # Without noise it is so at each moment, but for the beliefs' sum, which is 1 within 2%.
    quiet = replace(CIRCUIT, neurons=0, mismatch=0)
    calm = pwrl.simulate(task, learner, circuit=quiet, record=record, subjects=16).vta_rate[:, 1:3]
    assert abs(calm - CIRCUIT.dopamine_tonic).max() < 0.02 * q0 * CIRCUIT.vta_gain
    assert response(result, "stimulus", "cell")[0].item() == pytest.approx(
        CIRCUIT.vta_gain * q0, rel=0.2
    )
    expected = [0, 0, 0, CIRCUIT.vta_gain * (1 - q0)]
    np.testing.assert_allclose(
        response(result, "reward", "cell"), expected, atol=CIRCUIT.vta_gain / 20
    )
