"""`pwrl calibrate`: fit a circuit by simulation."""

import argparse
from pathlib import Path
from typing import Any

from pwrl._fields import check_keys
from pwrl.cli.common import add_command, add_job_options, flattened, job_options
from pwrl.cli.drawing import draw_all
from pwrl.cli.output import results_folder
from pwrl.cli.tables import add_column_options, columns_of
from pwrl.errors import InputError
from pwrl.experiments.fitting.free import model_at
from pwrl.experiments.running.config import read_config
from pwrl.experiments.running.points import axis_name
from pwrl.experiments.workflows import calibrate as calibration

_DEFAULTS: dict[str, Any] = {
    "circuit": {"kind": "physiological"},
    "learner": {},
    "policy": {"kind": "softmax", "beta": 4},
}


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "calibrate", calibrate, "results/calibrate")
    add = parser.add_argument
    add(
        "config",
        type=Path,
        metavar="CONFIG.toml",
        help="with the ranges under [free], and perhaps by_group, rows, [circuit], [learner], "
        "[policy] and [[interventions]]",
    )
    add("tables", type=Path, nargs="*", metavar="TABLE", help="as for `pwrl fit`")
    add("--seed", type=int, default=0, metavar="N", help="of the circuit's noise (default: 0)")
    add_job_options(parser)
    add_column_options(parser)


def calibrate(options: argparse.Namespace) -> None:
    """Fit a circuit's numbers to a table of choices and times, or to rows of the scorecard."""
    config = read_config(options.config)
    check_keys(
        config, ("free", "by_group", "rows", "interventions", *_DEFAULTS), str(options.config)
    )
    if bool(options.tables) == bool(config.get("rows")):
        raise InputError("Give either a table, or `rows` of the scorecard in the configuration.")
    if not all(isinstance(config.get(name, {}), dict) for name in ("free", *_DEFAULTS)):
        raise InputError("Write free, circuit, learner and policy as sections, such as [free].")
    sections = {name: usual | config.get(name, {}) for name, usual in _DEFAULTS.items()}
    with results_folder(options, "calibrate") as folder:
        result = calibration.calibrate(
            data=options.tables or config["rows"],
            free=flattened(config.get("free", {})),
            by_group=config.get("by_group", ()),
            columns=columns_of(options),
            seed=options.seed,
            **job_options(options, folder),
            **model_at(sections | {"interventions": config.get("interventions", [])}, {}),
        )
        draw_all(result, folder)
    for name in result["parameter"].to_numpy():
        label = axis_name(name)
        rows = result[[label, f"{label}_low", f"{label}_high"]].expand_dims(all=[""]).to_dataframe()
        for group, (value, low, high) in rows.iterrows():
            whose = f" in {group[-1]}" if isinstance(group, tuple) else ""
            print(f"{name}{whose}: {value:.3g} ({low:.3g} to {high:.3g})")
    print(f"calibration.nc and the figure are in {options.out}.")
