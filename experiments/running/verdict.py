"""Whether a circuit and the algorithm agree, output by output."""

from typing import Any

import numpy as np
import xarray as xr

from pwrl.circuit.models.base import is_exact
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.reference import NEAR_TIE
from pwrl.learners.policies import Softmax

Facts = dict[str, Any]

_BERNOULLI_TOLERANCES = (0.04, 0.03)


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
    if "margin" in algorithm:
        same = (circuit["choice"] == algorithm["algorithm_choice"]).to_numpy()[happened]
        clear = algorithm["margin"].to_numpy()[happened] > NEAR_TIE * unit
        facts["same_choice_share"] = float(same.mean())
        facts["near_tie_share"] = float(1 - clear.mean())
        facts["clear_choices_that_differ"] = int((clear & ~same).sum())

    if is_exact(experiment.circuit):
        belief_bound, value_bound = experiment.traits.tolerances
        agrees = {
            "posterior": facts["max_posterior_error"] <= belief_bound,
            "prior": largest("prior") <= belief_bound,
            "q": facts["max_q_error"] <= value_bound * scale,
            "prediction_error": largest("prediction_error") <= value_bound * scale,
            "variance": largest("variance", lambda x: np.sqrt(np.abs(x))) <= value_bound * scale,
            "choice": not facts.get("clear_choices_that_differ"),
        }
        if "decision_margin" in algorithm:
            clear = algorithm["decision_margin"].to_numpy() > NEAR_TIE
            for name in ("decision", "decided", "decision_time"):
                agrees[name] = np.isclose(circuit[name], algorithm[name])[clear].all()
    else:
        agrees = _agrees_on_average(experiment, facts, circuit, algorithm)
    failed = [name for name, agreement in agrees.items() if not agreement]
    return facts | {"passed": int(not failed), "failed": ", ".join(failed)}


def _agrees_on_average(
    experiment: Experiment, facts: Facts, circuit: xr.Dataset, algorithm: xr.Dataset
) -> dict[str, bool]:
    """A noisy circuit is held to typical errors, and to shares and means within sampling error."""
    task, settings = experiment.task, experiment.settings
    belief_bound, value_bound = experiment.traits.typical_tolerances
    if settings.reward_model == "bernoulli":
        belief_bound, value_bound = _BERNOULLI_TOLERANCES
    agrees = {
        "posterior": facts["mean_posterior_error"] <= belief_bound,
        "q": facts["rms_q_error"] <= value_bound * settings.reward_unit,
    }

    def is_near(own: Any, other: Any, bound: float) -> bool:
        differences = np.asarray(own, float) - np.asarray(other, float)
        return bool(
            abs(differences.mean()) <= bound + 3 * differences.std() / np.sqrt(differences.size)
        )

    if "forgone" in algorithm:
        real = circuit["choice"].to_numpy() >= 0
        own, other = (algorithm[name].to_numpy()[real] for name in ("forgone", "own_forgone"))
        if isinstance(experiment.policy, Softmax) and task.shape[2] == 2:
            agrees["choice"] = is_near(own == 0, other == 0, 0.04)
        else:  # the loop has a policy of its own, which must not give up much more value
            agrees["choice"] = own.mean() - other.mean() <= 2 * value_bound * settings.reward_unit
    if "decision_margin" in algorithm:
        own, other = ((x["decision"] == x["true_state"]).to_numpy() for x in (circuit, algorithm))
        agrees["decision"] = is_near(own, other, 0.04)
        times = circuit["decision_time"], algorithm["decision_time"]
        agrees["decision_time"] = is_near(*times, 100 + 0.15 * float(times[1].mean()))
    return agrees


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
        if experiment.traits.world:
            moves = (circuit[name].to_numpy()[subject][real] for name in ("cell", "choice"))
            visits = np.zeros(q.shape, bool)
            visits[np.arange(len(q)), *moves] = True
            q = q[np.logical_or.accumulate(visits)]
        measures.append((np.abs(posterior).sum(-1).mean() / 2, np.sqrt(np.mean(q**2))))
    return dict(
        zip(("mean_posterior_error", "rms_q_error"), np.median(measures, 0).tolist(), strict=True)
    )
