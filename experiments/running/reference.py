"""Run the reference algorithms through a task, one trial at a time."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.tasks.bandits import RandomDots
from pwrl.experiments.tasks.gridworld import Gridworld
from pwrl.experiments.tasks.task import Arrays
from pwrl.learners import updates
from pwrl.learners.agents import Agent, Successor, make_agent
from pwrl.learners.policies import choose

_NUMBERS_AT_ONCE = 1_000_000


def run_trials(
    experiment: Experiment,
    subjects: range,
    leader: Arrays | None = None,
    agent: Agent | None = None,
) -> Iterator[Arrays]:
    """Yield each trial's variables, with a leading subject axis. The next trial reuses `q`.

    With a `leader`, the subjects take its actions and stop sampling when it did, so they have
    its experience; `own_action` then tells what they would have chosen.
    """
    agent = agent or make_agent(experiment.settings, len(subjects))
    run = _walk if isinstance(experiment.task, Gridworld) else _play
    for trial in run(experiment, agent, _draws(experiment, subjects, leader or {})):
        trial["q"] = agent.q
        if agent.learns_variance:
            trial["variance"] = agent.variance
        yield trial


def _draws(experiment: Experiment, subjects: range, leader: Arrays) -> Iterator[Arrays]:
    everything = range(experiment.task._shape[0])
    per_trial = sum(values.size for values in experiment.draw(range(1), range(1)).values())
    length = np.clip(_NUMBERS_AT_ONCE // (len(subjects) * per_trial), 1, 256)
    for start in everything[::length]:
        trials = everything[start : start + length]
        block = experiment.draw(subjects, trials)
        for name, values in leader.items():
            # Past the end of the leader's last episode, any action will do.
            led = values[subjects.start : subjects.stop].take(trials, axis=1, mode="clip")
            block[f"leader_{name}"] = np.maximum(led, 0)
        if isinstance(experiment.task, RandomDots):
            block |= _accumulate(experiment.task, block)
        for offset in range(len(trials)):
            yield {name: values[:, offset] for name, values in block.items()}


def _accumulate(task: RandomDots, block: Arrays) -> Arrays:
    prior, samples = block["prior"], block["samples"]
    belief, taken, decided = updates.sequential_test(prior, samples, task.threshold)
    decision = belief.argmax(-1)
    if "leader_decision_time" in block:
        n_seen = block["leader_decision_time"][..., None] / task.interval
        share = np.clip(n_seen - np.arange(task._n_samples), 0, 1)
        belief = updates.posterior(prior, (share[..., None] * samples).sum(-2))
    return {
        "prior": belief,
        "decision": decision,
        "decided": decided,
        "decision_time": taken * task.interval,
    }


def _act(
    experiment: Experiment, agent: Agent, prior: np.ndarray, draws: Arrays, episode: np.ndarray
) -> Arrays:
    action, margin = choose(experiment.policy, agent.action_values(prior), draws["lots"], episode)
    if "leader_action" not in draws:
        return {"action": action}
    return {"action": draws["leader_action"], "own_action": action, "margin": margin}


def _play(experiment: Experiment, agent: Agent, all_draws: Iterator[Arrays]) -> Iterator[Arrays]:
    """Independent trials, each of which is an episode."""
    for episode, trial in zip(count(), all_draws):
        if experiment.task._chooses:
            trial |= _act(experiment, agent, trial["prior"], trial, np.array(episode))
            trial["reward"] = trial["payoff"][np.arange(len(agent.q)), trial["action"]]
        learned = agent.learn(trial["prior"], trial["action"], trial["reward"])
        trial["posterior"], trial["prediction_error"] = learned
        yield trial


def _walk(experiment: Experiment, agent: Agent, all_draws: Iterator[Arrays]) -> Iterator[Arrays]:
    """Moves in a gridworld. A subject that has done its episodes walks on until all have."""
    task = experiment.task
    assert isinstance(task, Gridworld)
    start = task._grid.start
    at_start = (np.arange(task._shape[1]) == start).astype(float)
    episode, moves = np.zeros((2, len(agent.q)), int)
    cell, prior = np.full_like(episode, start), np.tile(at_start, (len(episode), 1))
    for draws in all_draws:
        move = {"episode": episode, "cell": cell, "prior": prior}
        move |= _act(experiment, agent, prior, draws, episode)
        move |= task._move(cell, prior, move["action"], draws)
        successor = Successor(move["next_prior"], move["terminated"], task.gamma)
        learned = agent.learn(prior, move["action"], move["reward"], successor)
        move["posterior"], move["prediction_error"] = learned
        over = move["over"] = move["terminated"] | (moves + 1 == task.max_moves)
        yield move

        episode, moves = episode + over, np.where(over, 0, moves + 1)
        if episode.min() >= task.episodes:
            return
        cell = np.where(over, start, move["next_cell"])
        prior = np.where(over[:, None], at_start, move["next_prior"])
