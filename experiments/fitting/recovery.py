"""Simulate a table's subjects from their fits, to hold the fits against the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._protocol import Arrays
from pwrl._settings import Settings
from pwrl._streams import Streams
from pwrl.experiments.fitting.blocks import learn_along, scatter, stack_blocks, with_values
from pwrl.experiments.fitting.choices import HABITS, choice_model, favoured
from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.rewards import assumed_by
from pwrl.learners.updates import posterior

_BINS = 12  # along a block


def source_of_rewards(learners: Sequence[Settings]) -> Settings:
    """The learner whose reward model admits the least, so that all can learn from its draws."""

    def breadth(settings: Settings) -> tuple[bool, bool, float, float]:
        model = assumed_by(settings)
        return model.quantile is None, not model.discrete, -model.bounds[0], model.bounds[1]

    return min(learners, key=breadth)


class Simulator:
    """A table's priors and blocks, with rewards like its own."""

    def __init__(self, trials: Trials, settings: Settings, seed: int) -> None:
        self._trials, self._streams = trials, Streams(seed)
        self._quantile = assumed_by(settings).quantile
        self._means, self._variance = _contingencies(trials, settings)

    def subjects(self, settings: Settings, values: Arrays) -> Trials:
        """The trials with the responses and rewards of fitted learners."""
        trials, everything = self._trials, range(len(self._trials.reward))
        draws = self._streams.uniform(settings.rule, [0], everything, len(trials.actions) + 2)[0]
        state = (trials.prior.cumsum(-1)[:, :-1] < draws[:, :1]).sum(-1)
        gumbel = -np.log(-np.log(draws[:, 2:]))
        results, now = Arrays(), Arrays()

        def respond(row: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            assert self._quantile
            own = {name: x[trials.subject[row], None] for name, x in values.items()}
            habits = sum(own[x] * favoured(x, trials, now["action"]) for x in HABITS if x in own)
            odds = np.where(trials.offered[row], own["beta"] * worth + habits, -np.inf)
            action = (odds + gumbel[row]).argmax(-1)
            mean = self._means[trials.block[row], action, state[row]]
            reward = self._quantile(draws[row, 1], mean, self._variance)
            if trials.forgone is not None:
                known = trials.forgone[row, action]
                reward = np.where(np.isnan(known), reward, known)
            now.update(action=action, reward=reward, lead=np.diff(np.sort(odds)[:, -2:])[:, 0])
            return action, reward

        for blocks in stack_blocks(trials):
            own = with_values(settings, values, trials.subject[blocks.rows[:, 0]])
            now["action"] = np.full(len(blocks.rows), -1)
            steps = learn_along(trials, blocks.rows, own, respond=respond)
            for row, real, _ in zip(blocks.rows.T, blocks.real.T, steps, strict=True):
                scatter(results, len(everything), row, real, now)
        times = choice_model(trials).times(
            results["lead"],
            self._streams.uniform(f"{settings.rule} times", [0], everything)[0],
            {name: x[trials.subject] for name, x in values.items()},
        )
        drawn = replace(trials, action=results["action"].astype(int), reward=results["reward"])
        return drawn if times is None else _with_times(drawn, times)

    def _better(self) -> np.ndarray:
        trials = self._trials
        worth = np.einsum("ts,tas->ta", trials.choice_prior, self._means[trials.block])
        return np.where(trials.offered, worth, -np.inf).argmax(-1)

    def time_distributions(self, simulated: dict[str, Trials]) -> xr.Dataset:
        """The density of reaction times, for choices of the better action and of the worse."""
        if self._trials.rt is None:
            return xr.Dataset()
        edges, better = np.linspace(0, np.nanquantile(self._trials.rt, 0.995), 41), self._better()

        def density(data: Trials) -> np.ndarray:
            assert data.rt is not None
            kinds = (data.action == better, data.action != better)
            counts = [np.histogram(data.rt[x & (data.rt > 0)], edges)[0] for x in kinds]
            return np.divide(counts, (data.rt > 0).sum() * edges[1])

        predicted = list(map(density, simulated.values()))
        return xr.Dataset(
            {
                "observed_times": (("taken", "rt"), density(self._trials)),
                "predicted_times": (("learner", "taken", "rt"), predicted),
            },
            {"taken": ["better", "worse"], "rt": edges[:-1] + edges[1] / 2},
        )

    def learning_curves(self, simulated: dict[str, Trials]) -> xr.Dataset:
        """The share of better choices along a block, on trials of low and of high confidence."""
        trials, better = self._trials, self._better()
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


def _with_times(trials: Trials, times: np.ndarray) -> Trials:
    """The trials with other times, of which they lose some in the way that they lost their own."""
    assert trials.rt is not None
    if trials.no_go is not None:
        is_made = (trials.action != trials.no_go) & (times <= trials.deadline)
        return replace(trials, rt=np.where(is_made, times, np.nan))
    is_kept = ~np.isnan(trials.rt) if trials.late is None else trials.offered.sum(-1) == 2
    if trials.deadline is None:
        return replace(trials, rt=np.where(is_kept, times, np.nan))
    is_late = is_kept & (times > trials.deadline)
    late = trials.total(1.0 * is_late) / trials.total(1.0 * (is_kept & ~is_late)).clip(1)
    return replace(
        trials, rt=np.where(is_kept & ~is_late, times, np.nan), late=late[trials.subject]
    )


def _contingencies(trials: Trials, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Mean rewards by (block, action, state) and their variance, by expectation-maximisation.

    A table does not say what an untaken action would have paid. Each mean starts from one
    imagined trial at the table's mean reward, which also stands in for an untried action.
    """
    log_density = assumed_by(settings).log_density
    shape = (trials.block.max() + 1, len(trials.actions), len(trials.states))
    seen = trials.only(np.flatnonzero(trials.feedback))
    taken, reward, weight = (seen.block, seen.action), seen.reward[:, None], seen.prior
    for _ in range(20):
        count, total = np.ones(shape), np.full(shape, reward.mean())
        np.add.at(count, taken, weight)
        np.add.at(total, taken, weight * reward)
        means = total / count
        variance = np.maximum(
            (weight * (reward - means[taken]) ** 2).sum(-1).mean(), 1e-12 * settings.v0
        )
        weight = posterior(seen.prior, log_density(reward, means[taken], variance))
    return means, variance
