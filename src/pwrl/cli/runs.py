"""`pwrl simulate` and `pwrl sweep`: what a configuration file describes."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from pwrl._system import require_memory
from pwrl.circuit.recording import Recording
from pwrl.cli.common import (
    add_circuit,
    add_command,
    add_job_options,
    add_workers,
    flattened,
    job_options,
    with_circuit,
)
from pwrl.cli.drawing import draw_all, draw_view
from pwrl.cli.output import results_folder
from pwrl.errors import InputError
from pwrl.experiments.running.config import read_config, to_experiment
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.running.range_report import notify
from pwrl.experiments.running.results import save
from pwrl.experiments.running.simulation import MEMORY_REMEDY, run, runner_of
from pwrl.experiments.running.variables import result_bytes
from pwrl.experiments.workflows.sweep import run_sweep


def add_commands(commands: Any) -> None:
    parsers = {
        x.__name__: add_command(commands, x.__name__, x, f"results/{x.__name__}")
        for x in (simulate, sweep)
    }
    for parser in parsers.values():
        parser.add_argument(
            "config", type=Path, metavar="CONFIG.toml", help="a configuration, as in the manual"
        )
        add_circuit(parser)
    parsers["simulate"].add_argument(
        "--seed", type=int, metavar="N", help="default: the configuration's, or 0"
    )
    add_workers(parsers["simulate"])
    add_job_options(parsers["sweep"])


def simulate(options: argparse.Namespace) -> None:
    """Run any task with interventions and recordings; save the dataset and plot the rates."""
    config = with_circuit(read_config(options.config), options)
    if options.seed is not None:
        config["seed"] = options.seed
    experiment = to_experiment(config)
    if experiment.engine == "circuit" and not experiment.record:
        experiment = replace(experiment, record=Recording())
    size = result_bytes(experiment, runner_of(experiment, [experiment.seed]))
    require_memory(3 * size, MEMORY_REMEDY)  # saving takes two more copies
    with results_folder(options, "simulate") as folder:
        result = notify(run(experiment, options.workers, progress=True))
        save(result, folder / "simulation.nc")
        figures = [f"{name}.png" for name in draw_all(result, folder)]
    print(f"Wrote {', '.join(['simulation.nc', *figures])} to {options.out}.")


def sweep(options: argparse.Namespace) -> int:
    """Run a grid of parameters times seeds; the same command resumes after any interruption."""
    config = with_circuit(read_config(options.config), options)
    grid, seeds = config.pop("sweep", {}), config.pop("seeds", 1)
    if not isinstance(grid, dict):
        raise InputError(
            "Write the grid as a section, [sweep], with lines like task.rho = [0.6, 0.8]."
        )
    over = flattened(grid)
    seeds = over.pop("seeds", seeds)
    with (
        results_folder(options, "sweep") as folder,
        Jobs("sweep", **job_options(options, folder), quiet=False) as jobs,
    ):
        result = run_sweep(config, over, seeds, jobs)
        is_drawn = draw_view(result, "sweep", folder / "sweep")
    failed = result["failure"] != ""
    print(
        f"{int((~failed).sum())} of {failed.size} parts succeeded; see {options.out / 'sweep.nc'}."
    )
    if is_drawn:
        print(f"Its figure is {options.out / 'sweep.png'}.")
    return int(failed.all())
