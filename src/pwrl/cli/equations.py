"""`pwrl equations` and `pwrl export`: a circuit as a Methods section, and as a Brian2 script."""

import argparse
from pathlib import Path
from typing import Any

from pwrl._system import write_text
from pwrl.cli.common import add_circuit, add_command, with_circuit
from pwrl.cli.output import protect_inputs
from pwrl.errors import InputError
from pwrl.experiments.measures import methods
from pwrl.experiments.running.config import read_config, to_experiment
from pwrl.experiments.running.experiment import Experiment
from pwrl.experiments.running.network import brian2_script
from pwrl.experiments.running.results import load


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "equations", equations, None)
    parser.add_argument(
        "source",
        type=Path,
        nargs="?",
        metavar="FILE",
        help="a configuration (.toml) or a saved result (.nc); default: the bandit",
    )
    parser.add_argument(
        "--format",
        choices=list(methods.FORMATS),
        help="default: markdown, or latex for a .tex file",
    )
    add_circuit(parser)

    parser = add_command(commands, "export", export, None)
    parser.add_argument(
        "source",
        type=Path,
        nargs="?",
        metavar="FILE.toml",
        help="a configuration; default: the bandit",
    )
    parser.add_argument(
        "--subject", type=int, default=0, metavar="N", help="whose trials and weights (default: 0)"
    )
    add_circuit(parser)


def equations(options: argparse.Namespace) -> None:
    """Write out a circuit's populations, connections, equations, phases and parameters."""
    form = options.format or (
        "latex" if options.out and options.out.suffix == ".tex" else "markdown"
    )
    if options.source and options.source.suffix != ".toml":
        if options.circuit:
            raise InputError("A result has its own circuit. Leave out --circuit.")
        text = methods.equations(load(options.source), format=form)
    else:
        x = _experiment(options)
        given = {"learner": x.learner, "policy": x.policy, "interventions": x.interventions}
        text = methods.equations(x.circuit, x.task, form, **given)
    _put(text, options)


def export(options: argparse.Namespace) -> None:
    """Write a circuit and its trials as one Python file that needs only Brian2."""
    x = _experiment(options)
    given = {"policy": x.policy, "circuit": x.circuit, "interventions": x.interventions}
    _put(brian2_script(x.task, x.learner, subject=options.subject, seed=x.seed, **given), options)


def _experiment(options: argparse.Namespace) -> Experiment:
    config = with_circuit(read_config(options.source) if options.source else {}, options)
    return to_experiment({k: v for k, v in config.items() if k not in ("sweep", "seeds")})


def _put(text: str, options: argparse.Namespace) -> None:
    if options.out:
        protect_inputs(options, [options.out])
        write_text(options.out, text)
    else:
        print(text, end="")
