"""Simulate a table's subjects from their fits, to see whether a fit would find them again."""

from dataclasses import replace

import numpy as np

from pwrl._streams import Streams
from pwrl.errors import InputError
from pwrl.experiments.fitting.blocks import as_values, stack_blocks, with_values
from pwrl.experiments.fitting.likelihood import Optimum
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.rewards import get_reward_model
from pwrl.learners.rules import make_agent
from pwrl.learners.settings import Settings
from pwrl.learners.updates import posterior


def simulate_subjects(trials: Trials, settings: Settings, fit: Optimum, seed: int) -> Trials:
    """The same priors and blocks, with the actions and rewards of the fitted learners."""
    quantile = get_reward_model(settings.reward_model).quantile
    if quantile is None:
        raise InputError("Recovery draws rewards, so add the reward model with a quantile.")
    means, variance = _contingencies(trials, settings)
    everything = range(len(trials.reward))
    draws = Streams(seed).uniform(settings.rule, range(1), everything, len(trials.actions) + 2)[0]
    state = (trials.prior.cumsum(-1)[:, :-1] < draws[:, :1]).sum(-1)
    gumbel = -np.log(-np.log(draws[:, 2:]))

    actions, rewards = np.empty_like(trials.action), np.empty_like(trials.reward)
    for blocks in stack_blocks(trials, np.array(everything)):
        subject = trials.subject[blocks.rows[:, 0]]
        agent = make_agent(with_values(settings, as_values(fit.rates), subject), len(subject))
        for row, real in zip(blocks.rows.T, blocks.real.T, strict=True):
            value = agent._action_values(trials.prior[row])[0]
            action = (fit.beta[subject, None] * value + gumbel[row]).argmax(-1)
            reward = quantile(draws[row, 1], means[trials.block[row], action, state[row]], variance)
            agent._learn(trials.prior[row], action, reward)
            actions[row[real]], rewards[row[real]] = action[real], reward[real]
    return replace(trials, action=actions, reward=rewards)


def _contingencies(trials: Trials, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Mean rewards by (block, action, state) and their variance, by expectation-maximisation.

    A table does not say what an untaken action would have paid. Each mean starts from one
    imagined trial at the table's mean reward, which also stands in for an untried action.
    """
    log_density = get_reward_model(settings.reward_model).log_density
    shape = (trials.block.max() + 1, len(trials.actions), len(trials.states))
    taken, reward, weight = (trials.block, trials.action), trials.reward[:, None], trials.prior
    for _ in range(20):
        count, total = np.ones(shape), np.full(shape, reward.mean())
        np.add.at(count, taken, weight)
        np.add.at(total, taken, weight * reward)
        means = total / count
        variance = np.maximum((weight * (reward - means[taken]) ** 2).sum(-1).mean(), 1e-12)
        weight = posterior(trials.prior, log_density(reward, means[taken], variance))
    return means, variance
