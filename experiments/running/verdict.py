"""Whether a circuit and the algorithm agree, output by output."""

from typing import Any

import numpy as np
import xarray as xr

from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.reference import NEAR_TIE

Facts = dict[str, Any]


def judge(experiment: Experiment, circuit: xr.Dataset, algorithm: xr.Dataset) -> Facts:
    """The measures of agreement, `passed`, and in `failed` the outputs that do not agree."""
    happened = circuit["choice"].to_numpy() >= 0
    unit = experiment.settings.reward_unit
    # Errors in values grow with the prediction errors, which can dwarf the rewards' own spread.
    scale = max(unit, np.sqrt(np.mean(algorithm["prediction_error"].to_numpy()[happened] ** 2)) / 4)

    def largest(name: str, transform: Any = np.asarray) -> float:
        if name not in circuit or name not in algorithm:
            return 0.0
        difference = transform(circuit[name].to_numpy()) - transform(algorithm[name].to_numpy())
        return float(np.abs(difference)[happened].max())

    facts: Facts = {f"max_{name}_error": largest(name) for name in ("posterior", "q")}
    facts |= _typical_errors(experiment, circuit, algorithm)
    belief_bound, value_bound = experiment.task._tolerances
    agrees = {
        "posterior": facts["max_posterior_error"] <= belief_bound,
        "prior": largest("prior") <= belief_bound,
        "q": facts["max_q_error"] <= value_bound * scale,
        "prediction_error": largest("prediction_error") <= value_bound * scale,
        "variance": largest("variance", lambda x: np.sqrt(np.abs(x))) <= value_bound * scale,
    }
    if "margin" in algorithm:
        same = (circuit["choice"] == algorithm["algorithm_choice"]).to_numpy()[happened]
        clear = algorithm["margin"].to_numpy()[happened] > NEAR_TIE * unit
        facts["same_choice_share"] = float(same.mean())
        facts["near_tie_share"] = float(1 - clear.mean())
        facts["clear_choices_that_differ"] = int((clear & ~same).sum())
        agrees["choice"] = not facts["clear_choices_that_differ"]
    if "decision_margin" in algorithm:
        clear = algorithm["decision_margin"].to_numpy() > NEAR_TIE
        differs = {
            name: clear & ~np.isclose(circuit[name], algorithm[name])
            for name in ("decision", "decided", "decision_time")
        }
        facts["clear_decisions_that_differ"] = int(np.any(list(differs.values()), 0).sum())
        agrees |= {name: not where.any() for name, where in differs.items()}
    failed = [name for name, agreement in agrees.items() if not agreement]
    return facts | {"passed": int(not failed), "failed": ", ".join(failed)}


def _typical_errors(experiment: Experiment, circuit: xr.Dataset, algorithm: xr.Dataset) -> Facts:
    """Medians over subjects: the mean total variation of the posterior, and the RMS error of Q.

    In a world, a value counts from the first time that its action is taken in its state.
    """
    measures = []
    for subject in circuit["subject"].to_numpy():
        real = circuit["choice"].to_numpy()[subject] >= 0
        posterior, q = (
            (circuit[name].to_numpy()[subject] - algorithm[name].to_numpy()[subject])[real]
            for name in ("posterior", "q")
        )
        if experiment.task._world:
            moves = (circuit[name].to_numpy()[subject][real] for name in ("cell", "choice"))
            visits = np.zeros(q.shape, bool)
            visits[np.arange(len(q)), *moves] = True
            q = q[np.logical_or.accumulate(visits)]
        measures.append((np.abs(posterior).sum(-1).mean() / 2, np.sqrt(np.mean(q**2))))
    return dict(
        zip(("mean_posterior_error", "rms_q_error"), np.median(measures, 0).tolist(), strict=True)
    )
