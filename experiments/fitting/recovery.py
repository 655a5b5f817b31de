"""Simulate a table's subjects from their fits, to hold the fits against the data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pwrl._protocol import Arrays
from pwrl._settings import Settings
from pwrl._streams import Streams
from pwrl.experiments.fitting.assumptions import TableSettings
from pwrl.experiments.fitting.blocks import learn_along, scatter, stack_blocks
from pwrl.experiments.fitting.choices import HABITS, favoured
from pwrl.experiments.fitting.contingencies import contingencies, with_outcomes
from pwrl.experiments.fitting.likelihood import Model
from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.rewards import assumed_by

_BINS = 12  # along a block
_LEVELS = 3  # of difficulty
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def source_of_rewards(learners: Sequence[TableSettings]) -> TableSettings:
    """The learner whose reward model admits the least, so that all can learn from its draws."""

    def breadth(settings: Settings) -> tuple[bool, bool, float, float]:
        model = assumed_by(settings)
        return model.quantile is None, not model.discrete, -model.bounds[0], model.bounds[1]

    return min(learners, key=breadth)


class Simulator:
    """A table's priors and blocks, with rewards like its own."""

    def __init__(self, trials: Trials, settings: TableSettings, seed: int) -> None:
        self._trials, self._streams = trials, Streams(seed)
        self._source = settings
        self._means, self._variance = contingencies(trials, settings)

    def subjects(self, model: Model, values: Arrays) -> Trials:
        """The trials with the responses and rewards of fitted learners."""
        settings, choice = model.settings, model.choice
        assert settings
        trials, everything = self._trials, range(len(self._trials.reward))
        draws = self._streams.uniform(settings.rule, [0], everything, len(trials.actions) + 2)[0]
        knowing = _perceiving(trials, self._streams.uniform("percept", [0], everything)[0])
        state = (knowing.prior.cumsum(-1)[:, :-1] < draws[:, :1]).sum(-1)
        gumbel = -np.log(-np.log(draws[:, 2:]))
        results, now = Arrays(), Arrays()

        def respond(row: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = {name: x[trials.subject[row], None] for name, x in values.items()}
            habits = sum(own[x] * favoured(x, trials, now["action"]) for x in HABITS if x in own)
            odds = np.where(trials.offered[row], own["beta"] * worth + habits, -np.inf)
            best = np.where(trials.offered[row], worth, -np.inf).max(-1)
            behind = odds - odds.max(-1, keepdims=True)
            if choice.heeds_best:
                given = own | {"best": best[:, None]}
                behind = choice.as_softmax(behind[None, None], trials.only(row), given)[0, 0]
            action = (behind + gumbel[row]).argmax(-1)
            gap = np.diff(np.sort(odds)[:, -2:])[:, 0]
            lead = np.where(action == odds.argmax(-1), gap, -gap)
            mean = self._means[row, action, state[row]]
            quantile: Any = with_outcomes(self._source, trials.scale[row].T).quantile
            reward = quantile(draws[row, 1], mean, self._variance[row])
            if trials.forgone is not None:
                known = trials.forgone[row, action]
                reward = np.where(np.isnan(known), reward, known)
            now.update(action=action, reward=reward, lead=lead, best=best)
            return action, reward

        for blocks in stack_blocks(trials):
            own = {name: x[trials.subject[blocks.rows[:, 0]]] for name, x in values.items()}
            now["action"] = np.full(len(blocks.rows), -1)
            steps = learn_along(knowing, blocks.rows, settings, own, respond=respond)
            for row, real, _ in zip(blocks.rows.T, blocks.real.T, steps, strict=True):
                scatter(results, len(everything), row, real, now)
        times = choice.times(
            results["lead"],
            self._streams.uniform(f"{settings.rule} times", [0], everything)[0],
            trials,
            {name: x[trials.subject] for name, x in values.items()} | {"best": results["best"]},
        )
        drawn = replace(trials, action=results["action"].astype(int), reward=results["reward"])
        drawn = replace(drawn, chances=trials.choice_chances)  # a report went with the real choice
        if times is None:
            return drawn
        luck = self._streams.uniform(f"{settings.rule} lapses", [0], everything)[0]
        is_lapse = luck < values.get("lapse_share", np.zeros(len(trials.subjects)))[trials.subject]
        return _with_times(drawn, np.where(is_lapse, np.inf, times))

    def _better(self) -> np.ndarray:
        trials = self._trials
        worth = np.einsum("ts,tas->ta", trials.choice_prior, self._means)
        return np.where(trials.offered, worth, -np.inf).argmax(-1)

    def quantile_probabilities(
        self, simulated: dict[str, Trials], learned: Callable[[Trials], np.ndarray]
    ) -> xr.Dataset:
        """By difficulty, the share of better and of worse choices, and quantiles of their times.

        Each is a mean over subjects, of whom a quantile takes those with a few such choices. A
        trial is judged by the values `learned` so far.
        """
        trials = self._trials
        if trials.rt is None:
            return xr.Dataset()

        def ranking(data: Trials) -> tuple[np.ndarray, pd.Series]:
            worth = np.where(trials.offered, learned(data) / trials.unit[:, None], -np.inf)
            gap = pd.Series(np.diff(np.sort(worth)[:, -2:])[:, 0]).round(9)
            return worth.argmax(-1), gap.where(np.isfinite(gap))

        observed = ranking(trials)
        edges = observed[1].quantile(np.arange(1, _LEVELS) / _LEVELS).to_numpy()

        def summary(data: Trials) -> xr.Dataset:
            better, gap = observed if data is trials else ranking(data)
            level = np.where(gap.isna(), np.nan, 1 + edges.searchsorted(gap))
            taken = np.where(data.action == better, "better", "worse")
            rows = pd.DataFrame({"who": data.subject, "ease": level, "taken": taken, "rt": data.rt})
            cases = rows.dropna().groupby(["who", "ease", "taken"])["rt"]
            count = cases.size().to_xarray().reindex(taken=["better", "worse"]).fillna(0)
            times = cases.quantile(np.array(_QUANTILES)).rename_axis(index={None: "quantile"})
            shown = times.to_xarray().reindex_like(count).where(count >= len(_QUANTILES))
            return xr.Dataset({"share": count / count.sum("taken"), "quantiles": shown}).mean("who")

        models = xr.concat([*map(summary, simulated.values())], "learner", join="outer")
        named = (("observed", summary(trials)), ("predicted", models))
        return xr.Dataset({f"{kind}_{x}": own[x] for kind, own in named for x in own})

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


def _perceiving(trials: Trials, draws: np.ndarray) -> Trials:
    """As the subjects meet the trials: with one percept of each stimulus."""
    if trials.percepts is None or trials.choice_chances is None:
        return trials
    which = (trials.choice_chances.cumsum(-1)[:, :-1] < draws[:, None]).sum(-1)
    prior = trials.percepts[np.arange(len(which)), which]
    return replace(trials, prior=prior, choice_prior=prior, percepts=None)


def _with_times(trials: Trials, times: np.ndarray) -> Trials:
    """The trials with other times, of which they lose some in the way that they lost their own."""
    assert trials.rt is not None
    is_made = np.isfinite(times) & (times <= trials.deadline)
    if trials.no_go is not None:
        return replace(
            trials, rt=np.where(is_made & (trials.action != trials.no_go), times, np.nan)
        )
    is_due = ~np.isnan(trials.rt)
    drawn = replace(trials, rt=np.where(is_due & is_made, times, np.nan))
    if trials.missed is None:
        return drawn
    made = trials.mean_of_window(1.0 * is_made).clip(1e-3)
    return replace(drawn, missed=1 / made - 1 + 0 * trials.missed)
