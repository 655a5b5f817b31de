"""`pwrl compare`: the circuit against the algorithm on the three tasks."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from pwrl._fields import check_keys, check_number
from pwrl._system import write_text
from pwrl.circuit.models.base import is_exact
from pwrl.circuit.recording import Recording
from pwrl.cli.common import add_circuit, add_command, add_workers, with_circuit
from pwrl.cli.drawing import draw_all
from pwrl.cli.output import results_folder
from pwrl.errors import InputError, unknown
from pwrl.experiments.running.config import Table, read_config, to_experiment
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.running.range_report import notify
from pwrl.experiments.running.results import FORMAT_VERSION, save
from pwrl.experiments.workflows.compare import run_both
from pwrl.experiments.workflows.learning_curves import learning_curves
from pwrl.learners.parameters import Learner

Keep = Callable[[xr.Dataset, str, str], None]  # a result, its file's stem, and its figures' prefix

# Where the comparison departs from the defaults of the task and of the learner. At rho 0.9 a
# learned variance follows a switch; at alpha 0.05 the goal is seldom found in 100 episodes.
_PRESETS: dict[str, tuple[Table, Table]] = {
    "bandit": ({}, {}),
    "switching": ({"rho": 0.9}, {}),
    "gridworld": ({}, {"alpha": 0.2}),
}
_SHARED = ("seed", "subjects", "learner", "policy", "circuit", "interventions", "record")
_CURVE_SUBJECTS = 16
_NOISY_SUBJECTS = 16  # a noisy circuit is judged by their median
_ERRORS = (
    "max_posterior_error",
    "max_q_error",
    "mean_posterior_error",
    "rms_q_error",
    "step_error",
)
_CHOICES = ("same_choice_share", "near_tie_share", "clear_choices_that_differ")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "compare", compare, "results/compare")
    parser.add_argument(
        "tasks", nargs="*", metavar="TASK", help=f"{', '.join(_PRESETS)} (default: all)"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="default: the configuration's, or 0")
    parser.add_argument(
        "--config", type=Path, metavar="FILE.toml", help="a configuration, as in the manual"
    )
    add_circuit(parser)
    add_workers(parser)


def compare(options: argparse.Namespace) -> int:
    """Run the circuit and the algorithm on the same trials, and check that they agree."""
    config = with_circuit(read_config(options.config) if options.config else {}, options)
    check_keys(config, [*_SHARED, *_PRESETS, "curve_subjects"], "the configuration")
    if options.seed is not None:
        config["seed"] = options.seed
    n_curves = check_number(
        "curve_subjects", config.get("curve_subjects", _CURVE_SUBJECTS), 2, whole=True
    )
    names = list(dict.fromkeys(options.tasks or _PRESETS))
    # Every section is checked before any runs, so that a slip in the last costs no waiting.
    experiments = {x: _experiment(x, config) for x in (*names, *filter(config.get, _PRESETS))}
    are_exact = is_exact(experiments[names[0]].circuit)
    if not are_exact and "curve_subjects" not in config:
        n_curves = 0

    with (
        results_folder(options, "compare", names) as folder,
        Jobs("compare", workers=options.workers) as jobs,
    ):

        def keep(result: xr.Dataset, stem: str, prefix: str) -> None:
            save(result, folder / f"{stem}.nc")
            jobs.meanwhile(partial(draw_all, result, folder, prefix))

        print(f"{'Largest' if are_exact else 'Mean and RMS'} differences from the algorithm:")
        print(
            f"{'task':<11}{'learner':<21}{'trials':>7}{'posterior':>11}{'Q':>10}{'step':>10}"
            f"{'seconds':>9}  agree"
        )
        summary = {
            name: _compare_task(name, experiments[name], n_curves, keep, options.workers)
            for name in names
        }
        write_text(folder / "summary.json", json.dumps(summary, indent=2) + "\n")
        jobs.finish()
    print(f"Datasets, figures and summary.json are in {options.out}.")
    return 0 if all(entry["passed"] for entry in summary.values()) else 1


def _compare_task(
    name: str, experiment: Experiment, n_curves: int, keep: Keep, workers: int | None
) -> Table:
    """Run one task, write its datasets and figures, and return its entry in the summary."""
    runs, learner = {name: experiment}, experiment.learner
    if name == "switching" and isinstance(learner, Learner) and learner.rule == "pwrl":
        with_variance = replace(learner, rule="pwrl-variance")
        runs["switching-variance"] = replace(experiment, learner=with_variance)
    facts = [_run(name, stem, own, keep, workers) for stem, own in runs.items()]
    entry = {key: max(fact[key] for fact in facts) for key in _ERRORS}
    entry |= {
        "passed": all(fact["passed"] for fact in facts),
        "verdict": min(facts, key=lambda fact: fact["passed"])["verdict"],
        "format_version": FORMAT_VERSION,
    }
    entry |= {key: facts[0][key] for key in _CHOICES if key in facts[0]}
    if name == "gridworld" and n_curves:
        entry |= _drive_apart(replace(experiment, subjects=n_curves), entry, keep, workers)
    return entry


def _experiment(name: str, config: Table) -> Experiment:
    if name not in _PRESETS:
        raise unknown("task to compare:", name, _PRESETS)
    for section in (name, "learner"):
        if not isinstance(config.get(section, {}), dict):
            raise InputError(f"Write {section} as a section: [{section}].")
    task, learner = _PRESETS[name]
    experiment = to_experiment(
        {key: config[key] for key in _SHARED if key in config}
        | {"task": task | config.get(name, {}) | {"kind": name}}
        | {"learner": learner | config.get("learner", {})}
    )
    if not is_exact(experiment.circuit) and name != "gridworld" and "subjects" not in config:
        experiment = replace(experiment, subjects=_NOISY_SUBJECTS)
    # Late enough for the values to differ. An episode has at least one move.
    task_length = getattr(experiment.task, "episodes", experiment.task.shape[0])
    trial = min(200, task_length - 1)
    return replace(experiment, record=experiment.record or Recording([trial]))


def _run(task: str, stem: str, experiment: Experiment, keep: Keep, workers: int | None) -> Table:
    started = time.perf_counter()
    result = notify(run_both(experiment, workers, progress=True))
    seconds, facts = time.perf_counter() - started, result.attrs
    keep(result, stem, f"{stem}-")
    posterior, q = _ERRORS[:2] if is_exact(experiment.circuit) else _ERRORS[2:4]
    print(
        f"{task:<11}{experiment.settings.rule:<21}{result.sizes['trial']:>7}"
        f"{facts[posterior]:>11.1e}{facts[q]:>10.1e}{facts['step_error']:>10.1e}{seconds:>9.1f}  "
        f"{'yes' if facts['passed'] else 'NO: ' + facts['failed']}"
    )
    if not facts["passed"] or result["strayed"].any():
        print(f"  {facts['verdict']}")
    return facts


def _drive_apart(experiment: Experiment, facts: Table, keep: Keep, workers: int | None) -> Table:
    curves = learning_curves(experiment, workers, progress=True)
    keep(curves, "gridworld-curves", "gridworld-")
    overlap = curves.attrs["share_of_bands_that_overlap"]
    circuit, algorithm = curves["reached_goal"].isel(episode=-1).to_numpy().tolist()
    print(
        f"  The algorithm would make the circuit's choice on {facts['same_choice_share']:.2%} of "
        f"moves; {facts['near_tie_share']:.2%} are near-ties.\n"
        f"  Driving apart, {overlap:.0%} of their confidence bands overlap; by the end the circuit "
        f"reaches the goal in {circuit:.0%} of episodes, the algorithm in {algorithm:.0%}."
    )
    return {"share_of_bands_that_overlap": overlap, "final_goal_share": circuit}
