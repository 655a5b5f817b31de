"""Run the reference algorithms through a task, one trial at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pwrl._designs import Arrays, Evidence
from pwrl._streams import Cohort, side_by_side
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.tasks import episodic
from pwrl.learners import updates
from pwrl.learners.policies import choose
from pwrl.learners.rule import Rule, Successor, action_values, belief_after, carry, learn
from pwrl.learners.rules import make_agent

NEAR_TIE = 1e-3  # a lead in log odds, or in units of reward, too small to tell two answers apart
_NUMBERS_AT_ONCE = 1_000_000


def run_trials(
    experiment: Experiment, cohorts: list[Cohort], leader: Arrays | None = None
) -> Iterator[Arrays]:
    """Yield each trial's variables, with a leading subject axis. The next trial reuses `q`.

    With a `leader`, the subjects take its actions, so they have its experience; `own_action` then
    tells what they would have chosen. They see its evidence where it is `led`, or in a near-tie.
    Its action -1 is no response, which is neither paid nor learned from.
    If the leader has `q`, they also start each trial from its values and variances, and from
    its `last` belief.
    """
    agent = make_agent(experiment.settings, cohorts[-1].places.stop)
    run = _walk if experiment.traits.world else _play

    def draws() -> Iterator[Arrays]:
        for trial in _draws(experiment, cohorts, leader or {}):
            if "leader_q" in trial:
                agent.q = trial["leader_q"].copy()
            if "leader_variance" in trial and agent.learns_variance:
                agent.variance = np.maximum(trial["leader_variance"], agent.settings.variance_floor)
            yield trial

    for trial in run(experiment, agent, draws()):
        trial["q"] = agent.q
        if agent.learns_variance:
            trial["variance"] = agent.variance
        yield trial


def _draws(experiment: Experiment, cohorts: list[Cohort], leader: Arrays) -> Iterator[Arrays]:
    everything = range(experiment.task.shape[0])
    subjects = [subject for cohort in cohorts for subject in cohort.subjects]
    one_trial = experiment.draw(replace(cohorts[0], subjects=range(1)), range(1))
    per_trial = len(subjects) * sum(values.size for values in one_trial.values())
    per_trial += sum(values[subjects, 0].size for values in leader.values())
    length = np.clip(_NUMBERS_AT_ONCE // per_trial, 1, 256)
    for start in everything[::length]:
        trials = everything[start : start + length]
        block = side_by_side(experiment.draw(cohort, trials) for cohort in cohorts)
        for name, values in leader.items():
            # Past the end of the leader's last episode, any action will do.
            led = values[np.ix_(subjects, np.minimum(trials, values.shape[1] - 1))]
            block[f"leader_{name}"] = np.nan_to_num(led)
        if (evidence := experiment.traits.evidence) and not experiment.settings.persistence:
            block |= _accumulate(evidence, block)
        for offset in range(len(trials)):
            yield {name: values[:, offset] for name, values in block.items()}


def _accumulate(evidence: Evidence, block: Arrays) -> Arrays:
    beliefs = updates.posterior(block["prior"][..., None, :], block["samples"].cumsum(-2))
    taken, decided = updates.sequential_test(beliefs, evidence.threshold)

    def after(n_samples: np.ndarray) -> np.ndarray:
        return np.take_along_axis(beliefs, n_samples[..., None, None] - 1, -2)[..., 0, :]

    outcome = {
        "prior": after(taken),
        "decision": after(taken).argmax(-1),
        "decided": decided,
        "decision_time": taken * evidence.interval,
    }
    if "leader_decision_time" in block:
        outcome["decision_margin"] = updates.closest_call(beliefs, taken, evidence.threshold)
        seen = np.round(np.nan_to_num(block["leader_decision_time"]) / evidence.interval)
        follows = (outcome["decision_margin"] <= NEAR_TIE) | (block["leader_led"] > 0)
        outcome["prior"] = after(
            np.where(follows, seen.clip(1, evidence.n_samples), taken).astype(int)
        )
    return outcome


def _act(
    experiment: Experiment, agent: Rule, prior: np.ndarray, draws: Arrays, episode: np.ndarray
) -> Arrays:
    if "policy_draws" not in draws:
        return {"action": draws["action"]}
    values = action_values(agent, prior)
    action, margin = choose(
        experiment.policy, values, draws["policy_draws"], episode, draws.get("offered")
    )
    if "leader_action" not in draws:
        return {"action": action}
    best = np.where(draws.get("offered", True), values[0], -np.inf).max(-1)
    led, everyone = draws["leader_action"], np.arange(len(action))
    return {
        "action": led,
        "own_action": action,
        "margin": margin,
        "forgone": best - values[0][everyone, led],
        "own_forgone": best - values[0][everyone, action],
    }


def _play(experiment: Experiment, agent: Rule, all_draws: Iterator[Arrays]) -> Iterator[Arrays]:
    """Independent trials, each of which is an episode."""
    everyone, evidence, last = np.arange(len(agent.q)), experiment.traits.evidence, None
    persists = experiment.settings.persistence > 0
    for episode, trial in zip(count(), all_draws):
        if persists:
            last = trial.get("leader_last", last) if episode else None
            continues = np.logical_not(trial.get("new_block", False))
            trial["cue"], trial["prior"] = (
                trial["prior"],
                carry(agent, trial["prior"], last, continues),
            )
            trial |= _accumulate(evidence, trial) if evidence else {}
        trial |= _act(experiment, agent, trial["prior"], trial, np.array(episode))
        acts, action = trial["action"] >= 0, np.maximum(trial["action"], 0)
        payoff, is_informed = trial["payoff"][everyone, action], acts & trial.get("feedback", True)
        trial["reward"] = np.where(acts, payoff, 0)
        learned = learn(agent, trial["prior"], action, payoff, None, is_informed)
        trial["posterior"], trial["prediction_error"] = learned
        if persists:
            last = belief_after(agent, trial["prior"], learned[0], is_informed)
        yield trial


def _walk(experiment: Experiment, agent: Rule, all_draws: Iterator[Arrays]) -> Iterator[Arrays]:
    """Moves in a world. A subject that has done its episodes walks on until all have."""
    task: Any = experiment.task
    world: Any = experiment.traits.world
    episode, moves, cell = np.zeros((3, len(agent.q)), int)
    over, prior = np.ones(len(cell), bool), np.zeros(agent.q.shape[:2])
    for draws in all_draws:
        if over.any():
            first, _, belief = episodic.begin(world, draws["start_draw"])
            cell, prior = np.where(over, first, cell), np.where(over[:, None], belief, prior)
        move = {"episode": episode, "cell": cell, "prior": prior}
        move |= _act(experiment, agent, prior, draws, episode)
        move |= episodic.move(world, cell, prior, move["action"], draws)
        successor = Successor(move["next_prior"], move["terminated"], task.gamma)
        acts, action = move["action"] >= 0, np.maximum(move["action"], 0)
        learned = learn(agent, prior, action, move["reward"], successor, acts)
        move["posterior"], move["prediction_error"] = learned
        over = move["over"] = move["terminated"] | (moves + 1 == task.max_moves)
        yield move

        episode, moves = episode + over, np.where(over, 0, moves + 1)
        if episode.min() >= task.episodes:
            return
        cell, prior = move["next_cell"], move["next_prior"]
