"""A structure as something that runs: values in, samples of the state out."""

import errno
import json
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from pwrl._fingerprint import source_digest
from pwrl._protocol import Arrays
from pwrl._system import write_bytes
from pwrl.circuit.backend import cache
from pwrl.circuit.backend.compiler import PROGRAM, Compiler, may_execute
from pwrl.circuit.backend.structure import Structure

_log = logging.getLogger("pwrl")
_NOTHING = np.empty(0)


# The worker skips the packages' own imports, those of Brian2 that are optional, and the collection
# of garbage while it imports: they would take longer than its work.
_START_WORKER = """
import gc, importlib.util as util, sys
gc.disable()
for name in ("pwrl", "pwrl.circuit"):
    sys.modules[name] = util.module_from_spec(util.find_spec(name))
sys.modules.update(dict.fromkeys(("pylab", "pytest", "matplotlib", "Cython")))
if sys.argv[1] == "fused":
    sys.modules["scipy"] = None
from pwrl.circuit.backend.worker import main
gc.freeze()
gc.enable()
main()
"""


@dataclass(frozen=True)
class Samples:
    """Each variable with a first axis of samples, and then the axes of its scope."""

    series: Arrays  # of the state, from the start of the run and at least until its end
    trial: Arrays  # of the logged variables, as each trial ended
    last: Arrays  # of the state, as each subject's last trial ended


class Program:
    """The anatomical layout on Brian2's numpy target. Several threads can run one at once."""

    def __init__(self, structure: Structure, directory: Path) -> None:
        self._structure, self._directory = structure, directory
        self._lengths = structure.lengths()
        self._shapes = {name: structure.shape(x) for name, x in structure.scopes.items()}
        self._children: set[subprocess.Popen] = set()
        self._stopped, self._lock = False, threading.Lock()

    def run(self, values: Arrays) -> Samples:
        """A variable that `values` lacks starts at 0, and so do any rows that a table lacks."""
        with tempfile.TemporaryDirectory(dir=self._directory) as folder:
            return self._execute(Path(folder), values)

    def stop(self) -> None:
        """End the runs that are under way, and refuse any more."""
        with self._lock:
            self._stopped = True
            for child in self._children:
                child.kill()

    def _execute(self, folder: Path, values: Arrays) -> Samples:
        self._work("numpy", folder, self._structure, values)
        with np.load(folder / "samples.npz") as monitored:
            return self._from_monitors(monitored)

    def _from_monitors(self, monitored: Mapping[str, np.ndarray]) -> Samples:
        s = self._structure

        def in_turn(event: str, name: str) -> np.ndarray:
            by_unit = np.argsort(monitored[f"{event} units {name}"], kind="stable")
            values = monitored[f"{event} {name}"][by_unit].reshape(s.size(s.scopes[name]), -1)
            return self._shaped(name, values.T)

        return Samples(
            {name: self._shaped(name, monitored[f"series {name}"]) for name in s.state},
            {name: in_turn("trial", name) for name in s.logged},
            {name: in_turn("last", name) for name in s.state},
        )

    def _shaped(self, name: str, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, *self._shapes[name])

    def _work(self, action: str, folder: Path, *job: object) -> None:
        write_bytes(folder / "job.pickle", pickle.dumps(job))
        self._call([sys.executable, "-P", "-c", _START_WORKER, action, str(os.getpid())], folder)

    def _call(self, command: list[str], folder: Path) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            with self._lock:
                if self._stopped:
                    raise ChildProcessError("The run was stopped.")
                # A compiled child ends when its standard input closes, so it cannot outlive us.
                with may_execute(folder):
                    child = subprocess.Popen(
                        command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log
                    )
                self._children.add(child)
            with child:
                child.wait()
            with self._lock:
                self._children.remove(child)
            if child.returncode:
                log.seek(0)
                words = "".join(log.readlines()[-30:])
                status = (
                    f"status {child.returncode}"
                    if child.returncode > 0
                    else signal.strsignal(-child.returncode)
                )
                raise ChildProcessError(
                    f"The circuit's program in {folder} stopped: {status}.\n{words}"
                )


class _CompiledProgram(Program):
    """C++ builds, each unpacked from the cache into a folder of its own when it is first needed."""

    layout: str

    def __init__(self, structure: Structure, directory: Path, compiler: Compiler) -> None:
        super().__init__(structure, directory)
        self._compiler, self._building = compiler, threading.Lock()
        self._main = self._executable("main")

    def _executable(self, variant: str) -> Path:
        def build(project: Path) -> list[Path]:
            _log.info("Compiling the circuit; later runs reuse the build.")
            with ThreadPoolExecutor(1) as meanwhile:
                meanwhile.submit(self._compiler.probe_flags)
                self._work(self.layout, project, self._structure)
            return self._compile(project, variant)

        here, executable = Path(__file__).parent, self._directory / variant / PROGRAM
        with self._building:
            if not executable.exists():
                code = source_digest(here, here.parent / "description")
                key = (
                    self._structure,
                    self.layout,
                    variant,
                    self._compiler,
                    version("brian2"),
                    code,
                )
                cache.fetch(repr(key), build, executable.parent)
                executable.chmod(0o700)
        return executable

    def _compile(self, project: Path, variant: str) -> list[Path]:
        """Return the files that a run needs."""
        raise NotImplementedError


class _FusedProgram(_CompiledProgram):
    """The quick build gives up on a NaN, and one that heeds them then does the run again."""

    layout = "fused"

    def _compile(self, project: Path, variant: str) -> list[Path]:
        return [self._compiler.build_fused(project, self._structure, variant == "careful")]

    def _execute(self, folder: Path, values: Arrays) -> Samples:
        s, flat = self._structure, self._output(folder, values)
        n_steps = int(flat[0]) if flat.size else 0
        counts = (
            {name: math.ceil(n_steps / values[f"{name}__every"]) for name in s.state},
            dict.fromkeys(s.logged, values["pwrl_n_trials"].item()),
            dict.fromkeys(s.state, 1),
        )
        ends = list(
            accumulate((n * self._lengths[x] for own in counts for x, n in own.items()), initial=1)
        )
        if flat.size != ends[-1]:
            raise OSError(errno.ENOSPC, "The circuit's output is cut short", str(self._directory))
        pieces = (flat[start:stop] for start, stop in pairwise(ends))
        return Samples(*({x: self._shaped(x, next(pieces)) for x in own} for own in counts))

    def _output(self, folder: Path, values: Arrays) -> np.ndarray:
        arrays = [values.get(name, _NOTHING) for name in self._lengths]
        given = np.concatenate([[x.size for x in arrays], *arrays], None, dtype=float)
        write_bytes(folder / "values", given.data)
        if not np.isnan(given).any():
            self._call([str(self._main), "values", "samples"], folder)
            if (samples := np.fromfile(folder / "samples")).size:
                return samples
        self._call([str(self._executable("careful")), "values", "samples"], folder)
        return np.fromfile(folder / "samples")


class _AnatomicalProgram(_CompiledProgram):
    layout = "anatomical"

    def _compile(self, project: Path, variant: str) -> list[Path]:
        data = [project / "interface.json", *project.glob("static_arrays/*")]
        return [self._compiler.build_standalone(project), *data]

    def _execute(self, folder: Path, values: Arrays) -> Samples:
        names, results = json.loads((self._main.parent / "interface.json").read_text())
        arguments, lengths = [], self._lengths
        for number, (name, value) in enumerate(values.items()):
            argument = f"../{folder.name}/value{number}"
            whole = np.pad(np.ravel(value).astype(float), (0, lengths[name] - value.size))
            write_bytes(self._main.parent / argument, whole.data)
            arguments.append(f"{names[name]}={argument}")
        (folder / "arguments").write_text("\n".join(arguments))
        self._call([str(self._main), "--results_dir", f"../{folder.name}/"], self._main.parent)
        monitored = {
            name: np.fromfile(folder / file, np.int32 if " units " in name else float)
            for name, file in results.items()
        }
        return self._from_monitors(monitored)


@contextmanager
def prepare(structure: Structure, layout: str, compiler: Compiler | None) -> Iterator[Program]:
    with tempfile.TemporaryDirectory(prefix="pwrl-") as folder:
        if compiler:
            kind = _FusedProgram if layout == "fused" else _AnatomicalProgram
            yield kind(structure, Path(folder), compiler)
        else:
            yield Program(structure, Path(folder))
