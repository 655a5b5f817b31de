"""Find a C++ compiler, learn which flags it takes, and compile a generated project."""

import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pwrl._system import count_workers
from pwrl.circuit.backend.structure import Structure
from pwrl.errors import PwrlError

# On a long step these passes take most of the compiler's time and gain nothing, and the last calls
# memcpy for every delay. A short step is a tenth quicker with them.
_FOR_LONG_STEPS = (
    "--param=sccvn-max-alias-queries-per-access=40",
    "--param=dse-max-alias-queries-per-store=16",
    "-fno-gcse",
    "-fno-gcse-after-reload",
    "-fno-tree-loop-distribute-patterns",
)
_FOR_SHORT_STEPS = ("-fschedule-insns", "-fsched-pressure")
_LONG_STEP = 40  # variables
_FEW = 8  # units of one variable

# Each is kept if a probe builds and runs with it. -ffast-math lets sums be vectorised, and the
# next four take back just its licence to round a quotient wrongly.
_WANTED_FLAGS: tuple[str, ...] = (
    "-ffast-math",
    "-fno-unsafe-math-optimizations",
    "-fassociative-math",
    "-fno-signed-zeros",
    "-fno-trapping-math",
    "-march=native",
    "-mprefer-vector-width=512",
    "-fno-pie",  # or every array's address takes a register
    "-no-pie",
    "--param=max-completely-peel-times=8",  # or GCC unrolls 16 subjects and vectorises them badly
    *_FOR_LONG_STEPS,
    *_FOR_SHORT_STEPS,
)
if os.name == "nt":
    # GCC misaligns vectors on that stack, and its libraries need not be on the path.
    _WANTED_FLAGS += ("-Wa,-muse-unaligned-vector-move", "-static")
PROGRAM = "main.exe"  # Windows needs the suffix, and no other system minds it
_PROBE = "double x[9]; int main(int n, char**) { return x[n] + n * 0.5 > 1; }"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # its version and the CPU: whatever changes the machine code

    def build_fused(self, project: Path, structure: Structure, heeds_nan: bool) -> Path:
        """Only the time step deserves full optimisation. Heeding NaN slows it by a third."""
        is_long = len(structure.slopes) > _LONG_STEP
        spared = _FOR_SHORT_STEPS if is_long else _FOR_LONG_STEPS
        source = [*(x for x in self.probe_flags() if x not in spared), "fused_run.cpp"]
        if structure.is_single and structure.sizes["subject"] == 1:
            # Vectors of 16 channels would leave too many to be computed one at a time.
            source = [x.replace("width=512", "width=256") for x in source]
        source += ["-fno-finite-math-only", "-DHEEDS_NAN"] if heeds_nan else []
        source += ["-fno-associative-math", "-ffp-contract=off"] if structure.is_strict else []
        source += ["-DIS_LONG"] if is_long else []
        step, ticks = "-O3", "-O1" if is_long else "-O2"
        if is_long and max(structure.size(structure.scopes[x]) for x in structure.slopes) <= _FEW:
            # With no vectors to fill, more optimisation would only double the wait.
            step, ticks = "-O1", "-Og"
        return self._build(project, [step, "-DSTEPPING", *source], [ticks, *source])

    def build_standalone(self, project: Path) -> Path:
        """Compile a project of Brian2's C++ device.

        Parsing the same headers for each of its many small files would take most of the time, so
        they are joined.
        """
        code_objects = sorted(project.glob("code_objects/*.cpp"))
        scheduler = project / "network.cpp"  # it runs at every step
        frame = sorted(set(project.rglob("*.cpp")) - {*code_objects, scheduler})
        lifeline = (Path(__file__).with_name("templates") / "lifeline.cpp").read_text()
        (project / "frame.cc").write_text("".join(_include(x, project) for x in frame) + lifeline)
        rules = _join(code_objects, project) + _include(scheduler, project)
        (project / "rules.cc").write_text(rules)
        return self._build(project, ["-O0", "frame.cc"], ["-O1", "rules.cc"])

    def _build(self, project: Path, *units: list[str]) -> Path:
        def compile_unit(number: int) -> str:
            self._call(project, "-c", *units[number], "-o", f"{number}.o")
            return f"{number}.o"

        with ThreadPoolExecutor(count_workers(None)) as pool:
            objects = pool.map(compile_unit, range(len(units)))
            # Linked as fast, it flushes the denormal numbers that decaying rates crawl through.
            flags = [x for x in self.probe_flags() if "unsafe" not in x]
            self._call(project, *flags, *objects, "-o", PROGRAM)
        return project / PROGRAM

    def probe_flags(self) -> list[str]:
        return _probe_flags(self.command)

    def _call(self, directory: Path, *arguments: str) -> None:
        command = [*self.command, "-std=gnu++17", "-pthread", "-w", "-I.", *arguments]
        done = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise PwrlError(
                f"{self.command[0]} could not compile the circuit in {directory}. Name another "
                f"compiler in CXX, or use Circuit(target='numpy'). It said:\n{done.stderr[:1500]}"
            )


def _include(source: Path, project: Path) -> str:
    return f'#include "{source.relative_to(project).as_posix()}"\n'


def _join(code_objects: list[Path], project: Path) -> str:
    """One source for many code objects, each in a namespace as they define the same helpers."""
    headers, bodies = [], []
    for number, source in enumerate(code_objects):
        text = source.read_text()
        headers += re.findall(r"^\s*#include.*\n", text, re.MULTILINE)
        bodies.append(f"namespace unit{number} {{\n{_include(source, project)}}}\n")
        for name in re.findall(r"^void (_\w*run_\w+)\(\)", text, re.MULTILINE):
            bodies.append(f"void {name}() {{ unit{number}::{name}(); }}\n")
    return "".join([*dict.fromkeys(headers), *bodies])


def find_compiler() -> Compiler | None:
    """The compiler that CXX names, or else the first usual one on the path."""
    named = os.environ.get("CXX")
    for command in _readings(named) if named else [["c++"], ["g++"], ["clang++"]]:
        if (path := shutil.which(command[0])) and (found := _identify((path, *command[1:]))):
            return found
    return None


def _readings(named: str) -> list[list[str]]:
    """CXX as one path, and as a command with arguments. A backslash parts folders in both."""
    try:
        return [[named], shlex.split(named.replace("\\", "\\\\")) or [named]]
    except ValueError:
        return [[named]]


@functools.cache
def _identify(command: tuple[str, ...]) -> Compiler | None:
    # The predefined macros name the compiler's version and every instruction set of this CPU.
    macros = [*command, "-x", "c++", "-E", "-dM", os.devnull]
    identity = _output([*macros, "-march=native"]) or _output(macros)
    return Compiler(command, f"{platform.platform()}\n{identity}") if identity else None


@functools.cache
def _probe_flags(command: tuple[str, ...]) -> list[str]:
    """The wanted flags that work here: all at once if they do, else one by one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cpp").write_text(_PROBE)

        def work(*flags: str) -> bool:
            build = [*command, "-O3", "-Werror", *flags, "probe.cpp", "-o", PROGRAM]
            with may_execute(Path(folder)):
                steps = (build, [str(Path(folder, PROGRAM))])
                return all(_output(x, folder) is not None for x in steps)

        if work(*_WANTED_FLAGS):
            return list(_WANTED_FLAGS)
        return [flag for flag in _WANTED_FLAGS if work(flag)]


@contextmanager
def may_execute(folder: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise PwrlError(
            f"No program may run from the temporary folder {folder}, which is probably mounted "
            "noexec. Set TMPDIR to a folder that allows it."
        ) from error


def _output(command: list[str], directory: str | None = None) -> str | None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    return None if done.returncode else done.stdout
