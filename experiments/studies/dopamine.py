"""Dopamine through the whole trial, beside recordings, and where PWRL and its rival part."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from pwrl import Bandit, Learner, Schedule, Softmax
from pwrl.experiments.measures.statistics import mean_with_margin
from pwrl.experiments.scorecard import dopamine
from pwrl.experiments.scorecard.lab import SUBJECTS
from pwrl.experiments.scorecard.published import CONFIDENCE
from pwrl.experiments.studies.bench import Bench, one_job

_RULES = ("pwrl", "belief-td")


@one_job
def cue_transfer(lab: Bench) -> xr.Dataset:
    """One cue is followed by a reward nine times in ten, and another by none."""
    trials = lab.size(160, 100)
    task = Bandit(means=(0.9, 0), rho=1, reward_model="bernoulli", trials=trials)
    run = dopamine.responses(lab, task, Learner(q0=0, alpha=0.1), range(trials))
    is_cued, is_paid = run["true_state"] == 0, run["reward"] > 0
    is_late = run["trial"] >= trials // 2
    kinds = {
        "first, rewarded": is_cued & is_paid & (is_cued.cumsum("trial") == 1),
        "late, rewarded": is_cued & is_paid & is_late,
        "late, omitted": is_cued & ~is_paid & is_late,
    }
    chosen = xr.concat(list(kinds.values()), "kind").assign_coords(kind=list(kinds))
    course = run["response"].where(is_cued & is_paid).coarsen(trial=5).mean()
    return xr.merge(
        [
            run["rate"].where(chosen).mean(["subject", "trial"]).rename("rate"),
            mean_with_margin(run["response"].where(chosen).mean("trial"), "subject", "response"),
            mean_with_margin(course, "subject", "course"),
        ],
        combine_attrs="drop",
    ).assign_attrs(phases=run.attrs["phases"], runs=SUBJECTS)


def confidence(lab: Bench) -> xr.Dataset:
    """One gain, and one level for each event, put the responses on the mice's scale."""
    found, mice = lab.once(dopamine.confidence, lab.size(150, 50)), CONFIDENCE["response"]
    # A mean of fewer than ten trials is left out.
    hz = found["response"].weighted(found["count"]).mean("subject")
    hz = hz.where(found["count"].sum("subject") >= 10)
    own, theirs = (x - x.mean(["outcome", "contrast"]) for x in (hz, mice.where(hz.notnull())))
    gain = float((own * theirs).sum() / (own**2).sum())
    scaled = gain * own + (mice - theirs).mean(["outcome", "contrast"])
    result = xr.Dataset({"hz": hz, "circuit": scaled, "mice": mice}).drop_attrs()
    return result.assign_attrs(found.attrs, trials=int(found["count"].sum()), gain=gain)


@one_job
def pooled_errors(lab: Bench) -> xr.Dataset:
    """The same experiment in the ideal circuit, which has an error for each state to pool.

    One gain is fitted at the stimulus, and each curve is moved to the mean of its data.
    """
    task, contrast, _ = dopamine.contrast_task(lab, lab.size(600, 100))
    run = lab.run(task, dopamine.KNOWING, policy=dopamine.GREEDY)
    error, is_counted = (
        run["prediction_error"],
        (contrast == CONFIDENCE["contrast"]) & (run["reward"] > 0),
    )
    # The dopamine units are silent until the reward, so the first is the chosen action's value.
    by_state = {"at_stimulus": run["prior"] * (run["reward"] - error)}
    by_state |= {f"by_{x}": run[x] * error for x in ("prior", "posterior")}
    raw = xr.Dataset(by_state).sum("state").where(is_counted).mean(["subject", "trial"])
    cue, outcome = (x.drop_vars(["outcome", "event"]) for x in CONFIDENCE["response"][0])
    gain = np.polyfit(raw["at_stimulus"], cue, 1)[0]
    scaled = gain * (raw - raw.mean()) + outcome.mean()
    scaled["at_stimulus"] += cue.mean() - outcome.mean()
    result = scaled.assign(mice_at_stimulus=cue, mice_at_reward=outcome).drop_attrs()
    return result.assign_attrs(trials=int(is_counted.sum()), gain=gain)


def hidden_blocks(lab: Bench) -> xr.Dataset:
    found = lab.once(dopamine.hidden_blocks, lab.size(2, 1))
    summary = mean_with_margin(found["response"], "subject", "response")
    return summary.drop_attrs().assign_attrs(runs=SUBJECTS)


def _two_odours(mixed_reward: float, mixture: float, trials: int) -> tuple[Schedule, Learner]:
    """Odour A pays 8 and B pays 2. Mixtures then pay more, and pure B is probed beside a sure 5."""
    probes = 12
    task = Schedule(
        prior=[[mixture, 1 - mixture]] * trials + [[0, 1]] * 2 * probes,
        reward=[[mixed_reward, 5]] * trials + [[2, 5]] * 2 * probes,
        offered=[[1, 0]] * (trials + probes) + [[1, 1]] * probes,
        feedback=[True] * trials + [False] * 2 * probes,
        labels=["mixed"] * trials + ["cue B"] * probes + ["choice"] * probes,
    )
    return task, Learner(q0=[[8, 5], [2, 5]], alpha=0.1)


def rival(lab: Bench) -> xr.Dataset:
    """Find by the algorithm where the rules' values of B differ most, and run the circuit there."""
    trials, beta = 60, 1.0

    def value_of_b(rule: str, mixed_reward: float, mixture: float) -> xr.Dataset:
        task, learner = _two_odours(mixed_reward, mixture, trials)
        run = lab.run(task, replace(learner, rule=rule), engine="algorithm", subjects=1)
        return xr.Dataset({"value": run["final_q"].item(0, 1, 0)})

    def in_circuit(rule: str) -> xr.Dataset:
        task, learner = _two_odours(best["mixed_reward"], best["mixture"], trials)
        run = dopamine.responses(
            lab, task, replace(learner, rule=rule), range(task.shape[0]), policy=Softmax(beta)
        )
        cue = (
            run["response"].sel(event="cue", drop=True).where(run["label"] == "cue B").mean("trial")
        )
        takes_b = (run["choice"] == 0).where(run["label"] == "choice").mean("trial")
        course = run["q"].sel(action=0, drop=True).isel(trial=slice(trials)).mean("subject")
        summaries = (
            mean_with_margin(x, "subject", y) for x, y in ((cue, "cue"), (takes_b, "takes_b"))
        )
        return xr.merge(
            [*summaries, course.drop_vars("label").rename("course")], combine_attrs="drop"
        )

    rewards, mixtures = (
        lab.size((2, 4, 6, 8, 10, 12), (6, 12)),
        lab.size((0.1, 0.3, 0.5, 0.7, 0.9), (0.3, 0.9)),
    )
    values = lab.grid(value_of_b, rule=_RULES, mixed_reward=rewards, mixture=mixtures)
    gap = values["value"].diff("rule").squeeze("rule", drop=True)
    place: Any = abs(gap).argmax(...)
    best = {name: gap[name][index].item() for name, index in place.items()}
    result = lab.grid(in_circuit, rule=_RULES).assign(gap=gap)
    predicted = expit(beta * (values["value"].sel(best, drop=True) - 5))
    return result.assign(predicted=predicted).assign_attrs(
        runs=SUBJECTS, best_reward=best["mixed_reward"], best_mixture=best["mixture"]
    )
