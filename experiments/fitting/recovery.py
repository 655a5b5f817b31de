"""Simulate a table's subjects from their fits, to hold the fits against the data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._designs import Arrays
from pwrl._streams import Streams
from pwrl.experiments.fitting.blocks import stack_blocks, with_values
from pwrl.experiments.running.conditions import mean_with_margin
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.rewards import get_reward_model
from pwrl.learners.rule import action_values, belief_after, carry, learn
from pwrl.learners.rules import make_agent
from pwrl.learners.settings import Settings
from pwrl.learners.updates import posterior

_BINS = 12  # along a block


class Simulator:
    """A table's priors and blocks, with rewards like its own."""

    def __init__(self, trials: Trials, settings: Settings, seed: int) -> None:
        self._trials, self._streams = trials, Streams(seed)
        self._quantile = get_reward_model(settings.reward_model).quantile
        self._means, self._variance = _contingencies(trials, settings)

    def subjects(self, settings: Settings, values: Arrays) -> Trials:
        """The trials with the actions and rewards of fitted learners."""
        trials, everything = self._trials, range(len(self._trials.reward))
        assert self._quantile
        draws = self._streams.uniform(settings.rule, range(1), everything, len(trials.actions) + 2)[
            0
        ]
        state = (trials.prior.cumsum(-1)[:, :-1] < draws[:, :1]).sum(-1)
        gumbel = -np.log(-np.log(draws[:, 2:]))
        stickiness = values.get("stickiness", 0 * values["beta"])

        actions, rewards = np.empty_like(trials.action), np.empty_like(trials.reward)
        for blocks in stack_blocks(trials, np.array(everything)):
            subject = trials.subject[blocks.rows[:, 0]]
            agent, action = (
                make_agent(with_values(settings, values, subject), len(subject)),
                -np.ones_like(subject),
            )
            last = None
            for row, real in zip(blocks.rows.T, blocks.real.T, strict=True):
                scores = (
                    values["beta"][subject, None]
                    * action_values(agent, carry(agent, trials.choice_prior[row], last))[0]
                )
                scores += stickiness[subject, None] * (
                    action[:, None] == np.arange(len(trials.actions))
                )
                action = (scores + gumbel[row]).argmax(-1)
                mean = self._means[trials.block[row], action, state[row]]
                reward = self._quantile(draws[row, 1], mean, self._variance)
                prior = carry(agent, trials.prior[row], last)
                weight, _ = learn(agent, prior, action, reward)
                last = belief_after(agent, prior, weight) if np.any(settings.persistence) else None
                actions[row[real]], rewards[row[real]] = action[real], reward[real]
        return replace(trials, action=actions, reward=rewards)

    def learning_curves(self, simulated: dict[str, Trials]) -> xr.Dataset:
        """The share of better choices along a block, on trials of low and of high confidence."""
        trials = self._trials
        better = np.einsum("ts,tas->ta", trials.choice_prior, self._means[trials.block]).argmax(-1)
        sureness, position = (
            trials.prior.max(-1),
            pd.Series(trials.block).groupby(trials.block).cumcount(),
        )
        halves = np.where(sureness >= np.median(sureness) - 1e-9, "high", "low")
        bins = position.groupby(position * _BINS // (position.max() + 1)).transform("mean")
        keys = [
            pd.Series(halves, name="confidence"),
            bins.rename("position"),
            pd.Series(trials.subject, name="who"),
        ]

        def curve(data: Trials) -> xr.DataArray:
            return pd.Series(1.0 * (data.action == better)).groupby(keys).mean().to_xarray()

        predicted = xr.concat([curve(data).mean("who") for data in simulated.values()], "learner")
        return mean_with_margin(curve(trials), "who", "observed").assign(predicted=predicted)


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
        variance = np.maximum(
            (weight * (reward - means[taken]) ** 2).sum(-1).mean(), 1e-12 * settings.v0
        )
        weight = posterior(trials.prior, log_density(reward, means[taken], variance))
    return means, variance
