"""Schedules, worlds, and tasks and rules of a user's own."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import pwrl
from pwrl.learners import Rule, add_rule
from pwrl.learners.rules import RULES

CHAIN = {
    "transitions": [[[0.5, 0.5], [1, 0]], [[0, 1], [0, 1]]],
    "rewards": [-1, 10],
    "terminal": [1],
}


def algorithm(task, learner=None, **options):
    return pwrl.simulate(task, learner, engine="algorithm", **options)


def design(n=90):
    rng = np.random.default_rng(0)
    return pwrl.Schedule(
        means=rng.normal(0, 0.2, (n, 2, 3)).cumsum(0) + [[4, 0, 2], [0, 4, 2]],  # noqa: RUF005
        rho=np.repeat([0.6, 0.9, 1], n // 3),
        offered=np.arange(3) != rng.integers(4, size=(n, 1)),
        feedback=rng.random(n) < 0.7,
        labels=np.repeat(["early", "middle", "late"], n // 3),
    )


def test_a_constant_schedule_is_the_bandit():
    schedule = pwrl.Schedule(means=[[6, 2]] * 50, rho=0.8)
    assert algorithm(schedule, subjects=3).equals(algorithm(pwrl.Bandit(trials=50), subjects=3))


@pytest.mark.parametrize(
    "policy",
    [
        pwrl.EpsilonGreedy(0.5),
        pwrl.Softmax(0.5),
        pwrl.BayesUCB(),
        pwrl.QSampling(),
        pwrl.MyopicVPI(),
    ],
    ids=str,
)
@pytest.mark.parametrize("rule", ["pwrl-variance", "pwrl-cusum", "bayesian-q"])
def test_only_offers_are_taken_and_only_feedback_teaches(policy, rule):
    task = design()
    result = algorithm(task, rule, policy=policy, subjects=4)
    assert np.array(task.offered)[np.arange(90), result.choice].all()
    moved = (result.q.diff("trial") != 0).any(["state", "action"])
    np.testing.assert_array_equal(moved, result.feedback[:, 1:])
    assert result.label[[0, -1]].values.tolist() == ["early", "late"]


@pytest.mark.parametrize("rule", ["winner-takes-all", "pwrl"])
def test_the_circuit_agrees_on_a_schedule(rule):
    result = pwrl.compare(design(), rule, policy=pwrl.EpsilonGreedy(0.3), subjects=3)
    assert result.passed
    assert result.max_q_error < 1e-5


def test_a_schedule_is_read_from_a_table_in_a_configuration(command, tmp_path):
    (tmp_path / "plan.csv").write_text(
        "Label;rho;mean_0;mean_1;feedback\na;0,9;1;2;1\nb;1;3,5;4;0\n"
    )
    (tmp_path / "c.toml").write_text(
        'engine = "algorithm"\ntask = { kind = "schedule", table_file = "plan.csv" }'
    )
    assert command("simulate", "c.toml", "--out", ".")[0] == 0
    result = pwrl.load(tmp_path / "simulation.nc").squeeze()
    assert result.true_mean.values.tolist() == [[1, 2], [3.5, 4]]
    assert (result.prior.max("state").values.tolist(), list(result.label.values)) == (
        [0.9, 1],
        ["a", "b"],
    )
    assert result.feedback.values.tolist() == [True, False]


def test_random_dots_can_change_their_means():
    task = pwrl.RandomDots(trials=3, switches=[2], means_after=[[7, 8]])
    assert algorithm(task).true_mean.squeeze().values.tolist() == [[6, 2], [6, 2], [7, 8]]


def test_interventions_keep_to_their_labels_and_trials():
    task = pwrl.Schedule(means=[[6, 2]] * 9, rho=0.8, labels=list("aaabbbaaa"))
    changes = [
        pwrl.Dopamine(positive=0, negative=0, labels=["b"]),
        pwrl.Scale("likelihood", 0, trials=[0]),
        pwrl.Delay("thalamus->cortex", 50, labels="b", trials=[4]),
        pwrl.Noise("belief", 0.05, trials=[7]),
    ]
    result = pwrl.simulate(task, pwrl.Learner(q0=(5, 3)), interventions=changes).squeeze()
    assert (result.q.diff("trial") == 0).all("state").values.tolist() == [0, 0, 1, 1, 1, 0, 0, 0]
    np.testing.assert_allclose(result.posterior[0], result.prior[0], atol=1e-6)
    assert np.flatnonzero(~result.in_range).tolist() == [4, 7]
    with pytest.raises(pwrl.InputError, match="Unknown label of trials: 'c'"):
        pwrl.simulate(task, interventions=[pwrl.Scale("stn", 0, labels=["c"])])


def test_pulses_and_a_waveform_deliver_their_area_by_hand():
    changes = [
        pwrl.Stimulate("cortex", 2, [1], window=(400, 500), trials=[0], rate=130, width=0.3),
        pwrl.Stimulate("cortex", 0.1, [1], window=(400, 460), trials=[1], waveform=[1, 0, 3]),
    ]
    result = pwrl.compare(pwrl.Bandit(trials=2), pwrl.Learner(alpha=0), interventions=changes)
    shift = -np.log(result.posterior).diff("state").diff("engine").squeeze()
    np.testing.assert_allclose(shift, [2 * 13 * 0.3 / 25, 0.1 * 20 * 4 / 25], atol=1e-5)


def test_a_replay_takes_interventions_by_block():
    table = pd.DataFrame({"block": list("aabb"), "prior_0": 1.0, "prior_1": 0.0, "reward": 2.0})
    lesion = pwrl.Dopamine(positive=0, labels=["b"], trials=[0])
    result = pwrl.replay(table, pwrl.Learner(alpha=0.5, q0=0), interventions=[lesion])
    np.testing.assert_allclose(result.q_0, [1, 1.5, 0, 1], atol=1e-6)


def value_iteration(env, gamma):
    table = env.unwrapped.P
    value = np.zeros(len(table))
    for _ in range(1500):
        q = np.array(
            [
                [
                    sum(p * (r + gamma * value[to] * (not end)) for p, to, r, end in moves)
                    for moves in state.values()
                ]
                for state in table.values()
            ]
        )
        value = q.max(-1)
    return q


@pytest.mark.parametrize(
    ("name", "options"),
    [("FrozenLake", {}), ("CliffWalking", {}), ("CliffWalking", {"is_slippery": True})],
)
def test_gymnasium_worlds_have_the_values_of_value_iteration(name, options):
    env = gym.make(f"{name}-v1", **options)
    world = pwrl.World.from_gymnasium(env, rho=0.8, gamma=0.95, episodes=5)
    going_on = ~np.isin(np.arange(world.shape[1]), world.terminal)
    np.testing.assert_allclose(
        world.optimal_q()[going_on], value_iteration(env, 0.95)[going_on], atol=1e-8
    )


def test_the_circuit_agrees_in_frozen_lake():
    world = pwrl.World.from_gymnasium(gym.make("FrozenLake-v1"), rho=0.8, episodes=60)
    result = pwrl.compare(world, pwrl.Learner("pwrl-variance", q0=0.3), policy=pwrl.Softmax(3))
    assert result.passed
    assert abs(result.prior.diff("engine")).max() < 1e-9
    assert result.max_q_error < 1e-5


@given(st.integers(0, 1000))
def test_the_filter_of_any_world_is_bayes_rule(seed):
    rng = np.random.default_rng(seed)
    moves, cues, start = (
        rng.dirichlet(np.ones(3), (3, 2)),
        rng.dirichlet(np.ones(4), 3),
        rng.dirichlet(np.ones(3)),
    )
    world = pwrl.World(
        transitions=moves,
        rewards=rng.random(3),
        observations=cues,
        start=start,
        episodes=1,
        max_moves=5,
    )
    run = algorithm(world, seed=seed).squeeze()
    for trial in range(4):
        joint = run.prior.values[trial] @ moves[:, run.choice[trial]] * cues[:, run.cue[trial]]
        np.testing.assert_allclose(run.prior[trial + 1], joint / joint.sum())


def test_a_world_draws_with_its_stated_chances_and_is_an_environment():
    world = pwrl.World(**CHAIN, observations=[[0.1, 0.6, 0.3], [0, 0, 1]], episodes=3000)
    run = algorithm(world, policy=pwrl.EpsilonGreedy(1), keep=[]).squeeze()
    assert run.next_cell[run.choice == 0].mean() == pytest.approx(0.5, abs=0.02)
    cues = run.cue[run.next_cell == 0]
    np.testing.assert_allclose(np.bincount(cues) / len(cues), [0.1, 0.6, 0.3], atol=0.02)
    check_env(gym.make("pwrl/World-v0", task=world).unwrapped)


def test_an_environment_renders_as_stable_baselines_asks():
    env = gym.make("pwrl/Gridworld-v0", render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render()[0, [0, 16], 0].tolist() == [0, 255]


@dataclass(frozen=True)
class Coin(pwrl.Task):
    """The state is certain, and only its own action pays."""

    prize: float = 1.0
    shape = (40, 2, 2)

    def draw(self, random, subjects, trials):
        state = np.eye(2)[1 * (random.uniform("side", subjects, trials) < 0.5)]
        return {"prior": state, "payoff": self.prize * state}


class Optimist(Rule):
    def start(self):
        self.seen = np.zeros((len(self.q), 1, 1))

    def update(self, trial, weight):
        self.seen += 1
        self.q[trial.taken] += weight * (trial.error + self.bonus) / self.seen


@pytest.fixture
def optimist():
    add_rule("optimist", Optimist, bonus=(1, 0, 5))
    yield "optimist"
    del RULES["optimist"]


def test_ones_own_task_runs_on_both_engines_and_on_workers():
    assert pwrl.compare(Coin()).passed
    result = pwrl.sweep(Coin(), over={"task.prize": [1.0, 3.0]}, engine="algorithm", workers=2)
    np.testing.assert_allclose(result.final_q[1], 3 * result.final_q[0])


def test_ones_own_rule_by_hand_in_a_replay_and_on_workers(optimist):
    table = pd.DataFrame({"prior_0": 1.0, "reward": [2.0, 6.0]})
    assert pwrl.replay(table, optimist, engine="algorithm").q_0.tolist() == [3, 5]
    over = {"learner.parameters.bonus": [0, 2]}
    result = pwrl.sweep(
        pwrl.Bandit(means=[3], trials=20), optimist, over=over, engine="algorithm", workers=2
    )
    np.testing.assert_allclose(
        (result.final_q - result.reward.mean("trial")).squeeze(), [0, 2], atol=1e-12
    )
    with pytest.raises(pwrl.InputError, match="at most 5"):
        pwrl.Learner(optimist, parameters={"bonus": 6})


def test_a_plugin_brings_a_rule_to_a_configuration(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pwrl\npwrl.learners.add_rule('stuck', lambda q, trial, at: 0 * q + at, at=(1, 0, "
        "9))"
    )
    (tmp_path / "c.toml").write_text(
        'engine = "algorithm"\nlearner = { rule = "stuck", parameters = { at = 7 } }'
    )
    assert command("simulate", "c.toml", "--plugin", "mine.py", "--out", ".")[0] == 0
    assert (pwrl.load(tmp_path / "simulation.nc").q == 7).all()
    del RULES["stuck"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: pwrl.World(
                **CHAIN | {"transitions": [[[0.5, 0.5], [0.9, 0]], [[0, 1], [0, 1]]]}
            ),
            r"transitions\[0\]\[1\] sums to 0.9",
        ),
        (
            lambda: pwrl.World(**CHAIN, observations=[[1, 0], [0.5, 0.6]]),
            r"observations\[1\] sums to 1.1",
        ),
        (lambda: pwrl.World(**CHAIN, start=1), "terminal state"),
        (lambda: pwrl.World(**CHAIN | {"rewards": [1, 2, 3]}), "by state reached"),
        (lambda: pwrl.World.from_gymnasium(gym.make("CartPole-v1")), "needs Discrete"),
        (lambda: pwrl.Schedule(means=[[1, 2]]), "either `rho` or `prior`"),
        (lambda: pwrl.Schedule(means=[[1, 2]], rho=[0.5, 0.6]), r"rho has the shape \(2,\)"),
        (lambda: pwrl.Schedule(means=[[1, 2]], prior=[[0.5, 0.6]]), r"prior\[0\] sums to 1.1"),
        (lambda: pwrl.Schedule(means=[[[1, 2]]], offered=[[0, 0]]), "offers no action"),
        (
            lambda: algorithm(type("Short", (Coin,), {"shape": (5, 3, 2)})()),
            "gave 'prior' the shape",
        ),
        (lambda: add_rule("pwrl", Optimist), "built-in"),
        (lambda: add_rule("mine", lambda q: q, rate=(1, 0, 2)), r"function of \(q, trial, rate\)"),
        (lambda: add_rule("mine", Optimist, bonus=1), r"\(default, lowest, highest\)"),
        (lambda: pwrl.Stimulate("stn", 1, rate=130), "a rate .* and a width"),
    ],
)
def test_a_bad_task_or_rule_is_refused(make, message):
    with pytest.raises(pwrl.InputError, match=message):
        make()


def test_an_own_tasks_fields_reach_a_sweep_as_they_are():
    @dataclass(frozen=True)
    class Paid(pwrl.Task):
        pay: np.ndarray
        shape = (4, 1, 2)

        def draw(self, random, subjects, trials):
            ones = np.ones((len(subjects), len(trials), 1))
            return {"prior": ones, "payoff": ones * (2 * self.pay)}

    task = Paid(np.array([3.0, 3.0]))
    assert (pwrl.sweep(task, over={}, engine="algorithm").reward == 6).all()
    assert (pwrl.analyse(algorithm(task), "learning").y == 6).all()


def test_a_function_cannot_be_tied_or_name_a_parameter_as_a_fits_output(monkeypatch):
    monkeypatch.setitem(RULES, "still", RULES["confidence-weighted"])
    monkeypatch.delitem(RULES, "still")
    with pytest.raises(pwrl.InputError, match="taken"):
        add_rule("still", lambda q, trial, frequency: q, frequency=(0.5, 0, 1))
    add_rule("still", lambda q, trial: q)
    with pytest.raises(pwrl.InputError, match="cannot be tied"):
        algorithm(pwrl.Bandit(means=np.eye(2)), pwrl.Learner("still", tied=True))


def test_a_schedule_names_the_columns_that_it_does_not_use(caplog):
    pwrl.Schedule.from_table(pd.DataFrame({"mean_0": [1.0], "feedbak": [0]}))
    assert "'feedbak' are not used" in caplog.text
