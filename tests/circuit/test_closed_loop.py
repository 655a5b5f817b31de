import numpy as np
import pytest

import pwrl


@pytest.mark.parametrize("prior", ["cue", "filter"])
def test_the_algorithm_learns_the_same_from_the_circuits_experience(prior):
    result = pwrl.compare(pwrl.Gridworld(prior=prior))
    assert result.sizes["episode"] == 100
    assert abs(result.posterior.diff("engine")).max() < 1e-3
    assert abs(result.q.diff("engine")).max() < 1e-3
    # The world inside the compiled code and the one in NumPy were written apart.
    assert abs(result.prior.diff("engine")).max() < 1e-9
    clear = result.margin > 1e-3
    assert clear.mean() > 0.9
    assert (result.choice == result.algorithm_choice).values[clear].all()


@pytest.mark.parametrize("rule", ["winner-takes-all", "confidence-weighted"])
def test_the_other_rules_on_a_small_map_with_softmax(rule):
    task = pwrl.Gridworld(map="S.D\n..G", episodes=30, rho=0.5)
    result = pwrl.compare(task, pwrl.Learner(rule, alpha=0.3), policy=pwrl.Softmax(0.3), subjects=3)
    assert result.max_q_error < 1e-3
    assert result.clear_choices_that_differ == 0


def test_the_circuit_learns_to_reach_the_goal():
    learner = pwrl.Learner("pwrl-variance", alpha=0.2)
    goal = pwrl.simulate(pwrl.Gridworld(), learner, subjects=2, keep=[]).reached_goal
    assert goal[:, :10].mean() < 0.2
    assert goal[:, -15:].mean() > 0.6


def test_the_settled_belief_is_that_of_the_sequential_test():
    result = pwrl.compare(pwrl.RandomDots(trials=1000))
    assert abs(result.prior.diff("engine")).max() < 1e-3
    assert result.passed
    circuit = result.sel(engine="circuit")
    confidence, correct = circuit.prior.max("state"), circuit.decision == circuit.true_state
    assert float(correct.mean()) == pytest.approx(float(confidence.mean()), abs=0.035)
    assert (circuit.decision_time == 500).all()


def test_a_threshold_gives_the_references_decision_and_time():
    result = pwrl.compare(pwrl.RandomDots(trials=400, threshold=0.9, duration=3000))
    assert result.passed
    assert result.decided.mean() > 0.99
    circuit, reference = result.decision_time.mean(["subject", "trial"])
    assert abs(circuit - reference) < 0.1
    assert (result.decision.diff("engine") == 0).all()


def test_evidence_that_never_reaches_the_threshold_is_marked():
    result = pwrl.simulate(pwrl.RandomDots(trials=5, threshold=0.9999, duration=20))
    assert not result.decided.any()
    np.testing.assert_array_equal(result.decision, result.prior.argmax("state"))
