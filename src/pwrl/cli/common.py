"""What several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pwrl.experiments.running.config import KINDS, Table
from pwrl.experiments.running.jobs import Folders


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], int | None], out: str | None
) -> argparse.ArgumentParser:
    # Abbreviations are off: one that works today would break when an option is added.
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    kind = "FILE" if out is None else "FILE.csv" if out.endswith(".csv") else "DIR"
    parser.add_argument(
        "--out", type=Path, default=out, metavar=kind, help=f"default: {out or 'the screen'}"
    )
    parser.add_argument(
        "--plugin",
        dest="plugins",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="run this first, to add your own rules, reward models and interventions",
    )
    return parser


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use (default: all)")


def add_job_options(parser: argparse.ArgumentParser) -> None:
    """For a command that resumes from the jobs that it has saved under --out."""
    add_workers(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run on")
    parser.add_argument("--fresh", action="store_true", help="run saved jobs again")


def job_options(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """Those options as a workflow takes them, which is to save its result in `folder`."""
    where = {"out": Folders(options.out, folder), "client": options.scheduler}
    return where | {"workers": options.workers, "fresh": options.fresh}


def add_circuit(parser: argparse.ArgumentParser) -> None:
    kinds = [kind for kind in KINDS["circuit"] if kind != "custom"]
    parser.add_argument("--circuit", choices=kinds, help="default: the configuration's, or ideal")


def with_circuit(config: Table, options: argparse.Namespace) -> Table:
    """The configuration, with the kind of circuit that the command line asks for."""
    section = config.get("circuit", {})
    if options.circuit and isinstance(section, dict):
        return config | {"circuit": section | {"kind": options.circuit}}
    return config


def flattened(table: Table, prefix: str = "") -> Table:
    """TOML reads an unquoted task.rho as a table within a table."""
    flat: Table = {}
    for key, value in table.items():
        flat |= (
            flattened(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    return flat
