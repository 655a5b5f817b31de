"""A structure as something that runs: values in, samples of the state out."""

import json
import logging
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np

from pwrl._fingerprint import source_digest
from pwrl.circuit.backend import cache
from pwrl.circuit.backend.compiler import Compiler
from pwrl.circuit.backend.structure import Structure

Arrays = dict[str, np.ndarray]

_log = logging.getLogger("pwrl")


class Program:
    """The anatomical layout on Brian2's numpy target. Several threads can run one at once."""

    def __init__(self, structure: Structure, directory: Path) -> None:
        self._structure, self._directory = structure, directory
        self._results = {name: f"sample{number}" for number, name in enumerate(structure.state)}
        self._children: set[subprocess.Popen] = set()
        self._stopped, self._lock = False, threading.Lock()

    def run(self, values: Arrays) -> Arrays:
        with tempfile.TemporaryDirectory(dir=self._directory) as folder:
            self._execute(Path(folder), values)
            return {name: np.fromfile(Path(folder, x)) for name, x in self._results.items()}

    def stop(self) -> None:
        """End the runs that are under way, and refuse any more."""
        with self._lock:
            self._stopped = True
            for child in self._children:
                child.kill()

    def _execute(self, folder: Path, values: Arrays) -> None:
        self._work("interpret", folder, self._structure, values)

    def _work(self, action: str, folder: Path, *job: object) -> None:
        (folder / "job.pickle").write_bytes(pickle.dumps(job))
        self._call([sys.executable, "-m", f"{__package__}.worker", action, str(folder)], folder)

    def _call(self, command: list[str], folder: Path) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            with self._lock:
                if self._stopped:
                    raise ChildProcessError("The run was stopped.")
                # The child ends when its standard input closes, so it cannot outlive us.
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
                raise ChildProcessError(f"Brian2 stopped with status {child.returncode}.\n{words}")


class CompiledProgram(Program):
    """A Brian2 C++ standalone build, unpacked from the cache into `directory`."""

    def __init__(self, structure: Structure, directory: Path, layout: str, compiler: Compiler):
        super().__init__(structure, directory)

        def build(project: Path) -> list[Path]:
            _log.info("Compiling the circuit; later runs reuse the build.")
            self._work("generate", project, structure, layout)
            compiler.build(project)
            return [project / "main", project / "interface.json", *project.glob("static_arrays/*")]

        here = Path(__file__).parent
        code = source_digest(here, here.parent / "description")
        cache.fetch(repr((structure, layout, compiler, version("brian2"), code)), build, directory)
        (directory / "main").chmod(0o700)
        self._arguments, self._results = json.loads((directory / "interface.json").read_text())

    def _execute(self, folder: Path, values: Arrays) -> None:
        command = [str(self._directory / "main"), "--results_dir", f"./{folder.name}/"]
        for number, (name, value) in enumerate(values.items()):
            first = float(value.flat[0])
            if np.isfinite(first) and (value == first).all():
                argument = repr(first)
            else:
                argument = f"./{folder.name}/value{number}"
                (self._directory / argument).write_bytes(value.astype(float).tobytes())
            command.append(f"{self._arguments[name]}={argument}")
        self._call(command, self._directory)


@contextmanager
def prepare(structure: Structure, layout: str, compiler: Compiler | None) -> Iterator[Program]:
    with tempfile.TemporaryDirectory(prefix="pwrl-") as folder:
        if compiler:
            yield CompiledProgram(structure, Path(folder), layout, compiler)
        else:
            yield Program(structure, Path(folder))
