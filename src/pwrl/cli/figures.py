"""`pwrl figures`: the results of both papers, and of the circuit as a laboratory."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from pwrl._system import write_text
from pwrl.cli.common import add_command, add_job_options, job_options
from pwrl.cli.drawing import draw_view
from pwrl.cli.output import results_folder
from pwrl.errors import unknown
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.tables.sheet import write_csv


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "figures", figures, "results/figures")
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="default: all")
    add("--list", action="store_true", help="describe the figures and stop")
    add("--quick", action="store_true", help="small runs: for a look, not for the claims")
    add("--svg", action="store_true", help="write SVG too")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add(
        "--random-dots",
        type=Path,
        metavar="FILE",
        help="raw trials (coh, correct, rt) for reaction-times",
    )
    add_job_options(parser)


def figures(options: argparse.Namespace) -> None:
    """Make the figures of both papers and of the circuit, and check the papers' claims."""
    # These are slow to import, and no other command needs them.
    from pwrl.experiments.studies.catalogue import STUDIES, Gallery
    from pwrl.figures.views import save_numbers

    if options.list:
        for name, study in STUDIES.items():
            print(f"{name:<21}{study.about}")
        return
    names = list(dict.fromkeys(options.names or STUDIES))
    if strange := set(names) - set(STUDIES):
        raise unknown("figure", min(strange), STUDIES)
    formats = ("pdf", "png", "svg") if options.svg else ("pdf", "png")
    with (
        results_folder(options, "figures", [f"{name}." for name in names]) as folder,
        Jobs("figures", **job_options(options, folder)) as jobs,
    ):
        settings = (options.quick, options.seed, options.random_dots)
        gallery = Gallery(options.out / "results", jobs, *settings)
        for name in names:
            jobs.bar.set_postfix_str(name)
            result = gallery.result(name)
            jobs.meanwhile(partial(draw_view, result, name, folder / name, formats))
            save_numbers(result, folder / name)
        jobs.finish()

        claims = gallery.claims()
        write_csv(claims, folder / "claims.csv")
        rows = [list(claims), ["---"] * claims.shape[1], *claims.to_numpy()]
        table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
        caution = "From --quick runs, which are too small to judge a claim by.\n\n"
        write_text(folder / "claims.md", caution + table if options.quick else table)
    print(f"{len(names)} figure(s), their numbers and claims.md are in {options.out}.")
