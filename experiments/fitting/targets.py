"""The statistics of some trials, to which a circuit is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pwrl.errors import InputError
from pwrl.experiments.fitting.assumptions import settings_for
from pwrl.experiments.fitting.blocks import learn_all
from pwrl.experiments.fitting.moments import Model, Target
from pwrl.experiments.fitting.table_task import TableExperiment, TableTask
from pwrl.experiments.running.simulation import run
from pwrl.experiments.tables.trials import Trials
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Softmax

_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_LEVELS = 4  # of a lead in value
_PROBING_ALPHAS = (0.0, 0.05, 0.15, 0.35, 0.8)
_FEWEST_PEOPLE = 8  # that can be resampled; with fewer, stretches of their trials are
_STRETCHES = 24
_MOST_LATE = 0.1


@dataclass(frozen=True)
class _Bin:
    """The mean of a `measure` over the trials that are `inside`. `x` stands for them."""

    panel: str
    x: float
    inside: np.ndarray
    measure: np.ndarray | float | None  # what each action scores; a time to beat; or the log time

    def of(self, action: np.ndarray, time: np.ndarray) -> np.ndarray:
        if isinstance(self.measure, np.ndarray):
            return self.measure[np.arange(len(action)), action]
        return np.log(time) if self.measure is None else 1.0 * (time < self.measure)


@dataclass(frozen=True)
class TrialsTarget(Target):
    """The circuit learns from each subject's actions, and on each trial makes a choice of its own.

    So it has the subject's experience, and only the response can differ. Choices and times are
    compared given that there was a response. The last statistic may be the share of misses, of
    which the circuit must not have more than the data; any fewer are the subjects' lapses.
    """

    trials: Trials
    bins: list[_Bin]
    unit: np.ndarray  # of each trial
    slowest: float  # s; a withheld response counts as one at this time

    def simulate(self, model: Model, seed: int) -> np.ndarray:
        experiment = self._experiment(model, seed)
        result, task = run(experiment), experiment.task
        action, time = (task.by_row(result[name]) for name in ("choice", "reaction_time"))
        deadline = np.inf if self.trials.deadline is None else self.trials.deadline
        is_late, no_go = time / 1000 > deadline, self.trials.no_go
        action = np.where(is_late, -1 if no_go is None else no_go, action).astype(int)
        return self.by_unit(action, np.where(is_late, np.nan, time / 1000), is_data=False)

    def misses(self, statistics: np.ndarray) -> np.ndarray:
        gaps = self.mean(statistics - self.observed)
        if self.counts_misses:
            gaps[-1] = max(gaps[-1], 0)
        return self.whitening @ gaps

    @property
    def counts_misses(self) -> bool:
        return self.trials.missed is not None and bool((self.trials.missed > 0).any())

    @property
    def unanswered_share(self) -> float:
        n_missed = self.trials.n_missed.sum()
        return n_missed / (n_missed + len(self.trials.action))

    def check(self, model: Model) -> None:
        d = self._experiment(model, 0).preparation.description
        if "reaction_time" not in d.named:
            raise InputError(
                "Only a circuit that takes time to choose can be calibrated. Give "
                "pwrl.PhysiologicalCircuit(), or fit the algorithm with pwrl.fit."
            )
        deadline = d.phase_steps.get("choice", np.inf) * d.dt
        if (
            self.trials.rt is not None
            and (late := np.mean(1000 * self.trials.rt > deadline)) > _MOST_LATE
        ):
            raise InputError(
                f"{late:.0%} of the responses took longer than the circuit's deadline of "
                f"{deadline:g} ms. Give the circuit the task's own deadline."
            )

    def by_unit(self, action: np.ndarray, time: np.ndarray, is_data: bool) -> np.ndarray:
        means = pd.DataFrame(self.by_trial(action, time, is_data)).groupby(self.unit).mean()
        return means.to_numpy()

    def by_trial(self, action: np.ndarray, time: np.ndarray, is_data: bool) -> np.ndarray:
        """Terms whose mean is each statistic. Outside its bin, a term is the data's own mean."""
        terms, own_time, responds = [], _times(self.trials), action >= 0
        time, own_time = np.fmin(time, self.slowest), np.fmin(own_time, self.slowest)
        for x in self.bins:
            usual, inside = x.of(self.trials.action, own_time)[x.inside].mean(), x.inside & responds
            terms.append(usual + inside * (x.of(action, time) - usual) / (inside.mean() or 1))
        if self.trials.missed is not None and self.counts_misses:
            missed = np.nan_to_num(self.trials.missed)
            terms.append(
                missed / (1 + missed) if is_data else ~responds & np.isfinite(self.trials.missed)
            )
        return np.transpose(terms).astype(float)

    def _experiment(self, model: Model, seed: int) -> TableExperiment:
        if not isinstance(model["policy"], Softmax):
            raise InputError("A table's choices are fitted by a softmax. Give pwrl.Softmax(beta).")
        settings = settings_for(model["learner"], self.trials)
        task = TableTask(self.trials, settings, {}, model["policy"].beta)
        own = {name: model[name] for name in ("circuit", "interventions")}
        return TableExperiment(task, seed=seed, **own)


def of_trials(trials: Trials, learner: Learner, learns: bool) -> dict[str, Target]:
    """A target for each group. If the learner is free, the statistics probe how it `learns`."""
    members = trials.members
    if members is None:
        members = pd.DataFrame({"person": trials.subjects, "group": "all"})
    people = pd.factorize(members["person"])[0]
    targets: dict[str, Target] = {}
    for group, own in members.groupby("group", sort=False):
        subjects = own.index.to_numpy()
        its = trials.of(subjects)
        unit, owners = its.subject, people[subjects]
        if len(subjects) < _FEWEST_PEOPLE:
            unit = np.arange(len(unit)) * _STRETCHES // len(unit)
            owners = people.max() + 1 + _STRETCHES * len(targets) + np.unique(unit)
        targets[str(group)] = _target(its, list(_bins(its, learner, learns)), unit, owners)
    return targets


def _target(trials: Trials, bins: list[_Bin], unit: np.ndarray, owners: np.ndarray) -> Target:
    if not bins:
        raise InputError(
            "The table has nothing to fit: no times, and no trial on which one action was better. "
            "Name the times with Columns(rt=...), or give the learner its `q0`."
        )
    statistics, time = pd.DataFrame({"panel": x.panel, "x": x.x} for x in bins), _times(trials)
    sizes, nothing = np.unique(unit, return_counts=True)[1], np.empty(0)
    slowest = float(np.nanmax(time, initial=0)) + 1e-6
    target = TrialsTarget(statistics, nothing, sizes, owners, nothing, trials, bins, unit, slowest)
    # The simulation is as noisy as the data. The ridge allows for statistics that nearly repeat.
    terms = target.by_trial(trials.action, time, is_data=True)
    covariance = 2 * np.atleast_2d(np.cov(terms[:, : len(bins)].T)) / len(unit)
    # A bin in which the data have no error might well have had a few.
    few = 2 / np.array([x.inside.sum() for x in bins])
    covariance += np.diag(0.05 * np.diag(covariance) + few**2)
    if target.counts_misses:
        share = terms[:, -1].mean()
        covariance = block_diag(covariance, 2 * share * (1 - share) / len(unit))
        statistics.loc[len(bins)] = "share of misses | deadline (s)", slowest
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return replace(target, observed=target.by_unit(trials.action, time, True), whitening=whitening)


def _times(trials: Trials) -> np.ndarray:
    return np.full(len(trials.action), np.nan) if trials.rt is None else trials.rt


def _bins(trials: Trials, learner: Learner, learns: bool) -> Iterator[_Bin]:
    """They depend on earlier trials alone, so the right model has the data's mean in each."""
    times = _times(trials)
    is_timed = ~np.isnan(times) | ((trials.action == trials.no_go) & (trials.rt is not None))
    if is_timed.any():
        for time in np.unique(np.nanquantile(times, _QUANTILES)):
            yield _Bin("share of responses | time (s)", time, is_timed, float(time))

    def values_at(alpha: float) -> np.ndarray:
        return learn_all(trials, settings_for(replace(learner, alpha=alpha), trials), {})["value"]

    value = np.where(trials.offered, values_at(learner.alpha), -np.inf)
    runner_up, best = np.sort(value)[:, -2:].T
    lead, is_best = best - runner_up, 1.0 * (value == best[:, None])
    for x, inside in _levels(lead, np.isfinite(lead) & (lead > 0)):
        yield _Bin("share of best choices | lead in value", x, inside, is_best)
    for label, values in (("lead in value", lead), ("best value", best)):
        for x, inside in _levels(values, is_timed & np.isfinite(values)):
            yield _Bin(f"mean log time (s) | {label}", x, inside, None)
    if learns:
        # What a quicker learner values more is chosen more by one.
        probes = {alpha: values_at(alpha) for alpha in _PROBING_ALPHAS}
        for (_, slow), (alpha, quick) in pairwise(probes.items()):
            gain = (quick - slow) / trials.unit[:, None]
            gain -= gain.mean(-1, where=trials.offered, keepdims=True)
            yield _Bin(
                "chosen action's gain in value | alpha", alpha, np.ones(len(gain), bool), gain
            )


def _levels(values: np.ndarray, counts: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Equally full bins of the values that count, in which equal values stay together."""
    counted = pd.Series(values.round(9)).where(counts)
    level = counted.to_numpy()
    if counted.nunique() > _LEVELS:
        level = ((counted.rank(method="min") - 1) * _LEVELS // counts.sum()).to_numpy()
    for own in np.unique(level[counts]):
        yield float(values[level == own].mean()), level == own
