"""Brian2's side of a run, in a process of its own so that the user's Brian2 stays as it was.

`python -m pwrl.circuit.worker generate|interpret DIRECTORY` reads DIRECTORY/job.pickle.
"""

import json
import pickle
import sys
from pathlib import Path

import brian2 as b2
import numpy as np

from pwrl.circuit.anatomical import lay_out_anatomically, wire_in_real_time
from pwrl.circuit.description import Structure
from pwrl.circuit.fused import lay_out_fused
from pwrl.circuit.wiring import CLOCKS, Wiring

_LAYOUTS = {"anatomical": lay_out_anatomically, "fused": lay_out_fused}


def generate(directory: Path, structure: Structure, layout: str) -> None:
    """Write a C++ standalone project that takes every value, its clocks too, as an argument.

    The program counts time in steps, one to its second: Brian2's C++ scheduler holds two clocks
    simultaneous only within 1e-14 s, which fractions of a second miss in a long run.
    """
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.core.stop_on_keyboard_interrupt = False
    device = b2.get_device()
    wiring = Wiring(structure, b2.second, {f"{name}_steps": 1 for name in CLOCKS.values()})
    _LAYOUTS[layout](wiring)
    wiring.add_rules()
    recorders = wiring.add_monitors()

    def element(owner: b2.Group, name: str) -> str:
        return f"{device.get_array_name(owner.variables[name])}[0]"

    protocol = wiring.network["protocol"]
    device.apply_run_args()
    for name, clock in wiring.clocks.items():
        device.insert_code(
            "main", f"{element(clock, 'dt')} = {element(protocol, f'{name}_steps')};"
        )
    # Brian2 compiles the length of its own run in, so that one is empty and ours goes first.
    device.insert_code(
        "before_network_run", f"network.run({element(protocol, 'run_steps')}, NULL, 0);"
    )
    wiring.network.run(0 * b2.second, namespace={})
    device.build(str(directory), compile=False, run=False, with_output=False)

    arguments = {name: f"{group.name}.{x}" for name, (group, x) in wiring.homes.items()}
    arguments |= {name: f"{name}.values" for name in wiring.tables}
    results = {
        name: device.get_array_filename(monitor.variables[variable])
        for name, (monitor, variable) in recorders.items()
    }
    (directory / "interface.json").write_text(json.dumps([arguments, results]))


def interpret(directory: Path, structure: Structure, values: dict[str, np.ndarray]) -> None:
    """Run the anatomical layout on the numpy target."""
    b2.prefs.codegen.target = "numpy"
    wiring = wire_in_real_time(structure, values)
    recorders = wiring.add_monitors()
    with np.errstate(all="ignore"):
        wiring.network.run(values["run_steps"].item() * wiring.step, namespace={})
    for name, (monitor, variable) in recorders.items():
        monitor.variables[variable].get_value().tofile(directory / name)


if __name__ == "__main__":
    action, folder = sys.argv[1], Path(sys.argv[2])
    job = pickle.loads((folder / "job.pickle").read_bytes())
    (generate if action == "generate" else interpret)(folder, *job)
