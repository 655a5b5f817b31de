"""A trial without a response is no action, and epsilon-greedy explores, in both engines."""

import numpy as np
import pytest

import pwrl

CIRCUIT = pwrl.PhysiologicalCircuit(warm_up=100)
ODD = range(1, 20, 2)
FROZEN = [pwrl.Stimulate("action_thalamus", -20, phase="choice", trials=ODD)]


def test_it_is_not_paid_and_teaches_neither_engine():
    task = pwrl.Bandit(means=[[1, 1], [1, 1]], reward_model="bernoulli", trials=20)
    options = {"circuit": CIRCUIT, "policy": pwrl.Softmax(4), "interventions": FROZEN}
    result = pwrl.compare(task, pwrl.Learner(alpha=0.2, q0=0.2), subjects=4, **options)
    missed, made = result.isel(trial=slice(1, None, 2)), result.isel(trial=slice(0, None, 2))
    assert (missed.choice == -1).all()
    assert (missed.reward == 0).all()
    assert made.reward.mean() == made.responded.mean() > 0.9
    np.testing.assert_allclose(missed.q, made.q, atol=1e-12)
    np.testing.assert_allclose(missed.posterior, missed.prior, atol=0.15)
    assert result.final_q_error.max() < 0.1 < result.final_q.max() - 0.2
    assert result.failed == "responded"
    assert pwrl.analyse(result, "learning").y.min() == 1

    run = pwrl.simulate(task, pwrl.Learner(alpha=0.2, q0=0.2), subjects=4, **options)
    assert pwrl.fit(run, "pwrl").n_trials.sum() == run.responded.sum()


def test_in_a_world_nothing_moves():
    task = pwrl.Gridworld(map="S..\n..G", episodes=20, max_moves=2)
    result = pwrl.compare(task, circuit=CIRCUIT, interventions=FROZEN, subjects=2)
    missed = result.isel(trial=ODD)
    assert (missed.choice == -1).all()
    assert (missed.next_cell == missed.cell).all()
    assert (missed.reward == 0).all()
    np.testing.assert_allclose(missed.q, result.q.isel(trial=slice(0, 20, 2)), atol=1e-12)
    np.testing.assert_allclose(*result.prior, atol=1e-6)
    regret = pwrl.regret(result)
    assert (regret[:, :10].mean() - regret[:, 10:].mean()) == pytest.approx(-2, abs=0.3)


@pytest.mark.validate
@pytest.mark.parametrize("epsilon", [0, 0.4])
def test_the_circuit_explores_as_often_as_epsilon_says(epsilon):
    task = pwrl.Schedule(means=[[[4, 1, 0]]] * 100, feedback=[False] * 100)
    options = {"circuit": CIRCUIT, "policy": pwrl.EpsilonGreedy(epsilon), "subjects": 8}
    result = pwrl.compare(task, pwrl.Learner(q0=[[4, 1, 0]]), **options)
    assert (result.choice == 0).mean() == pytest.approx(1 - 2 * epsilon / 3, abs=0.04)
    assert (result.same_choice_share > 0.99, result.passed) == (True, True)
    if epsilon:
        options["circuit"] = CIRCUIT.replace(pwrl.circuit.Latch("wanted", "offered"))
        assert "choice" in pwrl.compare(task, pwrl.Learner(q0=[[4, 1, 0]]), **options).failed
