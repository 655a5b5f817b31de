"""A number is right or flagged, in any unit, and every verdict can fail."""

import os
from dataclasses import replace

import numpy as np
import pytest

import pwrl
from helpers import slow
from pwrl._streams import Cohort
from pwrl.experiments.measures.drift import measure_drift
from pwrl.experiments.measures.stepwise import Steps
from pwrl.experiments.measures.verdict import judge
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.simulation import run
from pwrl.experiments.tasks import episodic
from pwrl.experiments.tasks.supply import Supply
from pwrl.experiments.workflows.compare import as_algorithm
from pwrl.learners.rule import Successor
from pwrl.learners.rules import make_agent

TWO_ACTIONS = np.array([[4.0, -1], [-2, 3]])
UNCHECKED = pwrl.Circuit(check_range=False)


@pytest.mark.parametrize("n_states", [2, 4])
@pytest.mark.parametrize(
    ("coherence", "threshold"),
    [(0, 0.6), (0.032, 0.9), (0.256, 0.9999), (0.512, 0.6), (0.512, 0.99), (0.512, 0.9999)],
)
def test_the_circuit_by_itself_decides_as_the_algorithm_does(n_states, coherence, threshold):
    task = pwrl.RandomDots(
        means=range(n_states),
        coherences=(coherence,),
        assumed_coherence=coherence or 0.128,
        threshold=threshold,
        duration=3000,
        trials=200,
    )
    circuit, algorithm = (pwrl.simulate(task, engine=x) for x in ("circuit", "algorithm"))
    np.testing.assert_array_equal(circuit.decision, algorithm.decision)
    assert (circuit.decision_time != algorithm.decision_time).sum() <= 1  # a near-tie


@pytest.fixture(scope="module")
def agreeing():
    task = pwrl.RandomDots(means=TWO_ACTIONS, threshold=0.9, duration=2000, trials=30)
    experiment = Experiment(task, "pwrl-variance")
    circuit = run(experiment)
    leader = {
        "action": circuit.choice.values,
        "decision_time": circuit.decision_time.values,
        "led": np.zeros((1, 30)),
    }
    algorithm = run(as_algorithm(experiment), leader=leader)

    def verdict_on(own):
        drift = measure_drift(experiment, own, algorithm)
        return judge(experiment, algorithm, drift, Steps(as_algorithm(experiment), own, leader))

    return circuit, verdict_on


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        *(
            (name, lambda x: x + 0.01)
            for name in ("posterior", "prior", "q", "prediction_error", "variance")
        ),
        ("q", lambda x: x * np.nan),
        ("choice", lambda x: 1 - x),
        ("decision", lambda x: 1 - x),
        ("decided", np.logical_not),
        ("decision_time", lambda x: x - 10),
    ],
)
def test_a_fault_on_one_trial_of_any_output_fails_the_verdict(agreeing, output, fault):
    circuit, verdict_on = agreeing
    assert verdict_on(circuit)["passed"]
    faulty = circuit.copy(deep=True)
    faulty[output].values[0, 20] = fault(circuit[output].values[0, 20])
    verdict = verdict_on(faulty)
    assert (verdict["passed"], verdict["failed"]) == (0, output)


def test_a_circuit_that_reports_early_decisions_fails_and_a_weak_stn_is_noticed(caplog):
    task = pwrl.RandomDots(threshold=0.9, duration=2000, trials=50)
    timer = pwrl.describe(task)["decision_time"]
    hasty = pwrl.Circuit().replace(replace(timer, expression=f"0.9 * ({timer.expression})"))
    assert "decision_time" in pwrl.compare(task, circuit=hasty).failed

    weak = pwrl.compare(task, interventions=[pwrl.Scale("stn", 0.5)])
    assert "decision_time" in weak.failed
    assert weak.decision_time.diff("engine").mean() > 100
    (notice,) = caplog.messages
    assert "50 of 50 trials (100%) left the operating range, most often as the cortex" in notice


def in_unit(name, k):
    cells = {
        x: {"mean": m * k, "sd": sd * k}
        for x, m, sd in (("S", -2, 2), (".", -2, 2), ("D", -15, 15))
    }
    cells["G"] = {"mean": 50 * k, "terminal": True}
    return {
        "choices": (
            pwrl.Bandit(means=TWO_ACTIONS * k, sd=k, trials=150),
            pwrl.Learner("pwrl-variance", alpha=0.3),
        ),
        "exponential": (
            pwrl.Bandit(means=(6 * k, 2 * k), sd=k, reward_model="exponential", trials=150),
            None,
        ),
        "grid": (
            pwrl.Gridworld(map="S.D\n..G", cells=cells, episodes=15),
            pwrl.Learner("pwrl-variance", alpha=0.2, v0=400 * k**2),
        ),
    }[name]


@pytest.mark.parametrize("name", ["choices", "exponential", "grid"])
@pytest.mark.parametrize(
    "circuit", [UNCHECKED, replace(UNCHECKED, tau_dopamine=100)], ids=["sound", "slow"]
)
def test_the_unit_of_reward_changes_nothing_but_the_values(name, circuit):
    plain = pwrl.compare(*in_unit(name, 1), circuit=circuit)
    assert plain.passed == plain.in_range.all() == (circuit == UNCHECKED)
    for factor in (1e-12, 1e-6, 0.03, 1e6):
        scaled = pwrl.compare(*in_unit(name, factor), circuit=circuit)
        assert scaled.failed == plain.failed
        for same in ("choice", "in_range", "posterior"):
            np.testing.assert_allclose(
                scaled[same], plain[same], atol=1e-6, err_msg=f"{same} at {factor}"
            )
        np.testing.assert_allclose(scaled.q / factor, plain.q, atol=1e-5)


def test_bayesian_q_learning_is_the_same_in_any_unit():
    small, plain = (
        pwrl.simulate(
            in_unit("grid", k)[0], pwrl.Learner("bayesian-q", v0=50 * k**2), engine="algorithm"
        )
        for k in (2**-20, 1)
    )
    np.testing.assert_allclose(small.final_q * 2**20, plain.final_q)


@pytest.mark.parametrize(
    ("task", "learner", "changes", "remedy"),
    [
        (
            pwrl.RandomDots(coherences=(0.05,), assumed_coherence=1, duration=3000, trials=100),
            None,
            {},
            {"c1": 300, "c2": 320, "output_tonic": 100, "settle": 2000},
        ),
        (
            pwrl.Bandit(trials=50),
            None,
            {"tau_dopamine": 2000, "plasticity": 0.5},
            {"tau_dopamine": 5},
        ),
        (
            pwrl.Bandit(rho=1 - 1e-10, means=(10, 2)),
            pwrl.Learner(q0=(2, 10)),
            {"stimulus": 120},
            {"stimulus": 400},
        ),
    ],
    ids=["floor", "slow dopamine", "small prior"],
)
def test_a_trial_that_only_looks_settled_is_flagged_and_the_remedy_works(
    task, learner, changes, remedy
):
    with pytest.raises(pwrl.OperatingRangeError, match=rf"Circuit\.{next(iter(remedy))}"):
        pwrl.simulate(task, learner, circuit=pwrl.Circuit(**changes))
    assert (
        pwrl.compare(task, learner, circuit=pwrl.Circuit(**changes | remedy)).max_posterior_error
        < 1e-3
    )


def test_a_value_that_no_reward_can_have_is_flagged():
    task = pwrl.Bandit(means=[[0.9, 0.1], [0.1, 0.9]], reward_model="bernoulli", trials=500)
    result = pwrl.simulate(task, interventions=[pwrl.Dopamine(negative=0.3, offset=0.1)])
    assert result.q.max() > 1.02
    assert not result.in_range.values[(result.q > 1.002).any(["state", "action"])].any()
    assert "no possible mean of bernoulli" in result.out_of_range


def test_errors_that_learning_magnifies_fail_the_verdict_and_are_explained():
    task, circuit = pwrl.Bandit(trials=50), pwrl.Circuit(settle=250, tolerance=0.05)
    result = pwrl.compare(task, pwrl.Learner(alpha=1), circuit=circuit)
    assert result.in_range.all()
    assert not result.passed
    assert "can magnify" in result.verdict


def any_experiment(rng):
    """Few structures, so that there are few builds, and every number over its range."""

    def spread(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(**makers):
        return {name: make() for name, make in makers.items() if rng.random() < 0.2}

    dt, unit = rng.choice([0.1, 0.5, 0.5, 0.5, 1, 2]), spread(1e-6, 1e6)
    taus = [x for x in vars(UNCHECKED) if x.startswith("tau_")]
    phases = ("stimulus", "hold", "reward", "settle", "plasticity")
    numbers = sometimes(
        **dict.fromkeys(taus, lambda: spread(dt, rng.choice([30, 3000]))),
        **dict.fromkeys(phases, lambda: dt * round(spread(1, 3000 / dt))),
        c1=lambda: spread(15, 500),
        stn_rest=lambda: spread(0.05, 30),
        output_tonic=lambda: spread(0.1, 200),
    )
    numbers["c2"] = numbers.get("c1", 45) + spread(10, 200)
    kind = rng.choice(["bandit", "choices", "bernoulli", "dots", "grid"])
    common = {
        "sd": unit,
        "trials": 30,
        "means": unit * rng.normal(rng.choice([0, 100]), spread(0.1, 30), (2, 2)),
    }
    rho = rng.choice([rng.random(), 1 - spread(1e-16, 0.1), 1])
    if kind == "dots":
        limits = {
            "threshold": rng.choice([None, 1 - spread(1e-6, 0.49)]),
            "assumed_coherence": spread(0.01, 1),
        }
        task = pwrl.RandomDots(
            **common, **limits, coherences=(rng.random(),), duration=10 * rng.integers(1, 200)
        )
    elif kind == "grid":
        task, unit = (
            pwrl.Gridworld(
                map="S.D\n..G", episodes=3, max_moves=10, rho=max(rho, 0.01), slip=rng.random()
            ),
            1,
        )
    elif kind == "bernoulli":
        task, unit = (
            pwrl.Bandit(means=rng.random(2), reward_model="bernoulli", rho=rho, trials=30),
            1,
        )
    else:
        task = pwrl.Bandit(
            **common | ({"means": common["means"][0]} if kind == "bandit" else {}), rho=rho
        )
    rules = ["winner-takes-all", "confidence-weighted", "pwrl", "pwrl"]
    rule = "pwrl-variance" if kind in ("grid", "choices") else rng.choice(rules)
    starts = sometimes(v0=lambda: unit**2 * spread(0.01, 100), q0=lambda: rng.random() * unit)
    learner = pwrl.Learner(str(rule), alpha=rng.choice([spread(0.01, 1), 1]), **starts)
    return Experiment(
        task, learner, circuit=replace(UNCHECKED, dt=dt, **numbers), seed=int(rng.integers(1000))
    )


def one_step_errors(experiment, result):
    """Of each trial against the algorithm, when that starts from the circuit's own values."""

    circuit, algorithm = (result.sel(engine=x).squeeze("subject") for x in ("circuit", "algorithm"))
    agent = make_agent(experiment.settings, circuit.sizes["trial"])
    agent.q[1:] = circuit.q[:-1]
    if "variance" in circuit:
        agent.variance[1:] = circuit.variance[:-1]
    prior, action, successor = algorithm.prior.values, circuit.choice.values, None
    if experiment.protocol.world:
        supply = Supply(experiment.task, Cohort(experiment.seed, range(1), slice(1)))
        draws = {name: x[0] for name, x in supply.draw(range(len(action))).items()}
        move = episodic.move(experiment.protocol.world, circuit.cell.values, prior, action, draws)
        successor = Successor(move["next_prior"], move["terminated"], experiment.task.gamma)
    with np.errstate(all="ignore"):
        weight, error = agent._learn(prior, action, circuit.reward.values, successor)
    scale = np.maximum(experiment.settings.reward_unit, abs(error).max(-1) / 100)
    return np.maximum(
        abs(weight - circuit.posterior.values).max(-1),
        abs(agent.q - circuit.q.values).max((1, 2)) / scale,
    )


@pytest.mark.parametrize("n_draws", [12, slow(int(os.environ.get("PWRL_TEST_DRAWS", 200)))])
def test_in_range_means_right(n_draws):
    rng, counts = np.random.default_rng(0), np.zeros(3, int)
    for _ in range(n_draws):
        experiment = any_experiment(rng)
        result = pwrl.compare(
            experiment.task, experiment.learner, circuit=experiment.circuit, seed=experiment.seed
        )
        in_range = result.in_range.values[0]
        assert (one_step_errors(experiment, result)[in_range] <= 1e-3).all(), experiment
        if magnified := in_range.all() and result.max_posterior_error > 1e-3:
            assert "can magnify" in result.verdict, experiment
        counts += [in_range.size, in_range.sum(), magnified]
    print("trials, those in range, and runs that magnified:", counts)
    assert 0.2 < counts[1] / counts[0] < 0.9
