"""`pwrl stopping`: a table of a stop-signal task."""

import argparse
from pathlib import Path
from typing import Any

from pwrl.cli.common import add_command
from pwrl.cli.drawing import draw_view
from pwrl.cli.output import results_folder
from pwrl.cli.tables import add_column_options, columns_of
from pwrl.experiments.measures import stopping as analysis
from pwrl.experiments.tables.sheet import write_csv
from pwrl.experiments.tables.stops import read_stops

_COLUMNS = ("subject", "group", "rt", "stop", "stop_delay", "action", "where", "require")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "stopping", stopping, "results/stopping")
    parser.add_argument("tables", type=Path, nargs="+", metavar="TABLE", help="as for `pwrl fit`")
    add_column_options(parser, (*_COLUMNS, "missing", "derive", "decimal"))


def stopping(options: argparse.Namespace) -> None:
    """Estimate stop-signal reaction times (SSRTs), and draw the inhibition function."""
    trials = read_stops(options.tables, columns_of(options))
    subjects = analysis.stopping(trials).drop_dims(["condition", "x"]).to_dataframe()
    with results_folder(options, "stopping") as folder:
        write_csv(subjects.reset_index(), folder / "stopping.csv")
        draw_view(trials, "stopping", folder / "stopping")
    print(subjects.drop(columns="reason").mean().round(2).to_string())
    print(
        f"These are means over {len(subjects)} subject(s), in ms. Each one's are in {options.out}."
    )
