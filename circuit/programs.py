"""A structure as something that runs: values in, the recorded state out."""

import json
import logging
import pickle
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

from pwrl.circuit import cache
from pwrl.circuit.compiler import Compiler
from pwrl.circuit.description import Stored, Structure

Arrays = dict[str, np.ndarray]

_log = logging.getLogger("pwrl")
_GENERATORS = ("anatomical", "compiler", "description", "fused", "pooling", "wiring", "worker")


class CompiledProgram:
    """A Brian2 C++ standalone build, unpacked from the cache into `directory`."""

    def __init__(self, structure: Structure, layout: str, compiler: Compiler, directory: Path):
        def build(project: Path) -> list[Path]:
            _log.info("Compiling the circuit; later runs reuse the build.")
            _work("generate", project, structure, layout)
            compiler.build(project)
            return [project / "main", project / "interface.json", *project.glob("static_arrays/*")]

        here = Path(__file__).parent
        sources = [*(here / f"{name}.py" for name in _GENERATORS), *here.glob("templates/*.cpp")]
        texts = [source.read_text(encoding="utf-8") for source in sources]
        cache.fetch(repr((structure, layout, compiler, version("brian2"), texts)), build, directory)
        (directory / "main").chmod(0o700)
        self._structure, self._directory = structure, directory
        self._arguments, self._results = json.loads((directory / "interface.json").read_text())

    def run(self, values: Arrays) -> Arrays:
        with tempfile.TemporaryDirectory(dir=self._directory) as folder:
            scratch = Path(folder).relative_to(self._directory)
            command = ["./main", "--results_dir", f"./{scratch}/"]
            for name, value in values.items():
                if self._structure.variables.get(name) == Stored((), "duration"):
                    value = value / values["step"]  # the program counts time in steps
                if value.size == 1 and np.isfinite(value).all():
                    argument = repr(float(value.item()))
                else:
                    argument = f"./{scratch}/{name}"
                    (self._directory / argument).write_bytes(value.astype(float).tobytes())
                command.append(f"{self._arguments[name]}={argument}")
            _call(command, self._directory)
            return {name: np.fromfile(Path(folder, x)) for name, x in self._results.items()}


class InterpretedProgram:
    """The anatomical layout on Brian2's numpy target."""

    def __init__(self, structure: Structure, directory: Path) -> None:
        self._structure, self._directory = structure, directory

    def run(self, values: Arrays) -> Arrays:
        with tempfile.TemporaryDirectory(dir=self._directory) as folder:
            _work("interpret", Path(folder), self._structure, values)
            return {name: np.fromfile(Path(folder, name)) for name in self._structure.state}


def _work(action: str, directory: Path, *job: object) -> None:
    (directory / "job.pickle").write_bytes(pickle.dumps(job))
    _call([sys.executable, "-m", "pwrl.circuit.worker", action, str(directory)], directory)


def _call(command: list[str], directory: Path) -> None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if done.returncode:
        last_words = "\n".join(done.stderr.strip().splitlines()[-30:])
        raise ChildProcessError(f"Brian2 stopped with status {done.returncode}.\n{last_words}")
