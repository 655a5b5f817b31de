"""Dopamine through the whole trial, beside recordings, and where PWRL and its rival part."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import minimize_scalar
from scipy.special import expit, ndtr

from pwrl.circuit.models.physiological.circuit import PhysiologicalCircuit
from pwrl.circuit.recording import Recording
from pwrl.experiments.running.conditions import mean_with_margin
from pwrl.experiments.running.simulation import simulate
from pwrl.experiments.studies.bench import QUIET, Bench
from pwrl.experiments.tasks.bandits import Bandit
from pwrl.experiments.tasks.schedule import Schedule
from pwrl.learners.parameters import Learner
from pwrl.learners.policies import Softmax

# Lak et al. (2020), by contrast: mean z-scored dopamine at the stimulus and at the outcome. The
# means are of five mice, but of three at 0.12 and two at 1.
CONTRASTS = (0, 0.12, 0.25, 0.5, 1)
MICE = {
    "correct": [[-0.64, -0.36, 0.03, 0.46, 0.39], [1.06, 0.50, 0.25, 0.02, -0.03]],
    "error": [[-0.58, -0.39, -0.27, -0.11, 0.07], [-0.91, -0.91, -1.01, -0.98, -1.13]],
}
_ACCURACY = (0.51, 0.69, 0.83, 0.91, 0.92)
_CUE_RESPONSE = (2.4, 0.4)  # Hz, and its standard error: Eshel's cells in Dabney et al. (2020)
_EVENTS = {"cue": "stimulus", "outcome": "reward"}
_RULES = ("pwrl", "belief-td")
_SUBJECTS = 16


def _record(
    task: Any, learner: Learner, trials: Sequence[int], seed: int, **options: Any
) -> xr.Dataset:
    """A run, with the VTA's `response` to each event: its mean over 200 ms, less that at rest."""
    options = {"circuit": PhysiologicalCircuit(), "subjects": _SUBJECTS, **QUIET, **options}
    result = simulate(task, learner, record=Recording(trials, "vta", 10), seed=seed, **options)
    onsets = {phase: span[0] for phase, span in json.loads(result.attrs["phases"]).items()}
    result = result.sel(trial=list(trials)).assign(
        rate=result["vta_rate"].rename(recorded_trial="trial")
    )

    def mean(start: float, length: float) -> xr.DataArray:
        return result["rate"].sel(time=slice(start, start + length - 1)).mean("time")

    responses = [
        mean(onsets[x] + 20, 200) - mean(onsets["stimulus"] - 50, 50) for x in _EVENTS.values()
    ]
    return result.assign(response=xr.concat(responses, "event").assign_coords(event=list(_EVENTS)))


def cue_transfer(bench: Bench) -> xr.Dataset:
    """One cue is followed by a reward nine times in ten, and another by none."""
    trials = bench.size(160, 100)
    task = Bandit(means=(0.9, 0), rho=1, reward_model="bernoulli", trials=trials)
    run = _record(task, Learner(q0=0, alpha=0.1), range(trials), bench.seed)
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
    ).assign_attrs(phases=run.attrs["phases"], runs=_SUBJECTS, mice=_CUE_RESPONSE)


def confidence(bench: Bench) -> xr.Dataset:
    """The correct side always pays. A noisy percept of the contrast gives the prior.

    The percept's noise is fitted to the mice's accuracy. One gain, and one level for each event,
    put the responses on their scale.
    """
    trials, random = bench.size(300, 100), np.random.default_rng(bench.seed)
    sd = minimize_scalar(
        lambda x: np.sum((ndtr(np.divide(CONTRASTS, x)) - _ACCURACY) ** 2), bounds=(0.05, 2)
    ).x
    contrast, side = (
        random.choice(CONTRASTS, _SUBJECTS * trials),
        random.integers(2, size=_SUBJECTS * trials),
    )
    percept = (2 * side - 1) * contrast + sd * random.standard_normal(len(side))
    left, right = (
        np.exp(-0.5 * ((x * percept[:, None] - CONTRASTS) / sd) ** 2).sum(-1) for x in (-1, 1)
    )
    task = Schedule(
        prior=np.transpose([left, right] / (left + right)),
        true_state=side,
        reward=np.eye(2)[side],
        subject=np.repeat(range(_SUBJECTS), trials),
        reward_model="bernoulli",
    )
    run = _record(task, Learner(q0=np.eye(2)), range(trials), bench.seed, policy=Softmax(30))
    shown = xr.DataArray(contrast.reshape(_SUBJECTS, trials), dims=("subject", "trial"))
    axes = {"outcome": list(MICE), "event": list(_EVENTS), "contrast": list(CONTRASTS)}
    mice = xr.DataArray(list(MICE.values()), axes)
    is_kind = (shown == mice["contrast"]) & ((run["reward"] > 0) == (mice["outcome"] == "correct"))
    # A mean of fewer than ten trials is left out.
    hz = (
        run["response"]
        .where(is_kind & (is_kind.sum(["subject", "trial"]) >= 10))
        .mean(["subject", "trial"])
    )
    own, theirs = (x - x.mean(["outcome", "contrast"]) for x in (hz, mice.where(hz.notnull())))
    gain = float((own * theirs).sum() / (own**2).sum())
    scaled = gain * own + (mice - theirs).mean(["outcome", "contrast"])
    return (
        xr.Dataset({"hz": hz, "circuit": scaled, "mice": mice})
        .drop_attrs()
        .assign_attrs(trials=len(side), gain=gain, percept_noise=sd)
    )


def hidden_blocks(bench: Bench) -> xr.Dataset:
    """Babayan et al. (2018): no cue, and blocks of five rewards of 1 or 10, or rarely between."""
    random, rounds = np.random.default_rng(bench.seed), bench.size(4, 1)
    sizes = [random.permutation(([1, 10] * 6 + [2, 4, 6, 8]) * rounds) for _ in range(_SUBJECTS)]
    reward = np.repeat(sizes, 5)
    task = Schedule(
        reward=reward,
        prior=np.full((len(reward), 2), 0.5),
        blocks=np.arange(len(reward)) // 5,
        subject=np.repeat(range(_SUBJECTS), len(reward) // _SUBJECTS),
        sd=2,
    )
    trials = [x for x in range(task.shape[0]) if x % 5 < 2]
    run = _record(task, Learner(q0=(1, 10), persistence=0.99), trials, bench.seed)
    size = xr.DataArray(np.unique(reward), dims="size")
    place = xr.DataArray([1, 2], dims="place")
    is_kind = (run["reward"] == size) & (run["trial"] % 5 + 1 == place)
    means = run["response"].sel(event="outcome", drop=True).where(is_kind).mean("trial")
    summary = mean_with_margin(means, "subject", "response").drop_attrs()
    return summary.assign_coords(size=size, place=place).assign_attrs(runs=_SUBJECTS)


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


def rival(bench: Bench) -> xr.Dataset:
    """Find by the algorithm where the rules' values of B differ most, and run the circuit there."""
    trials, seed, beta = 60, bench.seed, 1.0

    def value_of_b(rule: str, mixed_reward: float, mixture: float) -> xr.Dataset:
        task, learner = _two_odours(mixed_reward, mixture, trials)
        run = simulate(task, replace(learner, rule=rule), engine="algorithm", **QUIET)
        return xr.Dataset({"value": run["final_q"].item(0, 1, 0)})

    def in_circuit(rule: str) -> xr.Dataset:
        task, learner = _two_odours(best["mixed_reward"], best["mixture"], trials)
        run = _record(
            task, replace(learner, rule=rule), range(task.shape[0]), seed, policy=Softmax(beta)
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
        bench.size((2, 4, 6, 8, 10, 12), (6, 12)),
        bench.size((0.1, 0.3, 0.5, 0.7, 0.9), (0.3, 0.9)),
    )
    values = bench.grid(value_of_b, rule=_RULES, mixed_reward=rewards, mixture=mixtures)
    gap = values["value"].diff("rule").squeeze("rule", drop=True)
    place: Any = abs(gap).argmax(...)
    best = {name: gap[name][index].item() for name, index in place.items()}
    result = bench.grid(in_circuit, rule=_RULES).assign(gap=gap)
    predicted = expit(beta * (values["value"].sel(best, drop=True) - 5))
    return result.assign(predicted=predicted).assign_attrs(
        runs=_SUBJECTS, best_reward=best["mixed_reward"], best_mixture=best["mixture"]
    )
