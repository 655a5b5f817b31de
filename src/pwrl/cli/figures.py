"""`pwrl figures`: the results of both papers, and of the circuit as a laboratory."""

import argparse
from pathlib import Path
from typing import Any

from pwrl._system import write_text
from pwrl.cli.common import add_command, add_workers
from pwrl.cli.output import results_folder
from pwrl.experiments.tables.sheet import write_csv


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "figures", figures, "results/figures")
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="default: all")
    add("--list", action="store_true", help="describe the figures and stop")
    add("--quick", action="store_true", help="small runs: for a look, not for the claims")
    add("--svg", action="store_true", help="write SVG too")
    add("--fresh", action="store_true", help="simulate again even if results are saved")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add(
        "--random-dots",
        type=Path,
        metavar="FILE",
        help="raw trials (coh, correct, rt) for reaction-times",
    )
    add_workers(parser)


def figures(options: argparse.Namespace) -> None:
    """Make the figures of both papers and of the circuit, and check the papers' claims."""
    # These are slow to import, and no other command needs them.
    from pwrl.experiments.studies.catalogue import STUDIES, SavedStudies
    from pwrl.figures.style import save
    from pwrl.figures.views import draw, save_numbers

    if options.list:
        print("\n".join(f"{name:<21}{study.about}" for name, study in STUDIES.items()))
        return
    saved = SavedStudies(options.out / "results", options.quick, options.seed, options.random_dots)
    names = list(dict.fromkeys(options.names or STUDIES))
    formats = ("pdf", "png", "svg") if options.svg else ("pdf", "png")
    with results_folder(options, "figures", [f"{name}." for name in names]) as folder:
        for result in saved.results(names, options.fresh, options.workers):
            save(draw(result), folder / result.attrs["name"], formats)
            save_numbers(result, folder / result.attrs["name"])

        claims = saved.claims()
        write_csv(claims, folder / "claims.csv")
        rows = [list(claims), ["---"] * claims.shape[1], *claims.to_numpy()]
        table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        caution = "From --quick runs, which are too small to judge a claim by.\n\n"
        write_text(folder / "claims.md", caution + table if options.quick else table)
    print(f"{len(names)} figure(s), their numbers and claims.md are in {options.out}.")
