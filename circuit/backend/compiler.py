"""Find a C++ compiler, learn which flags it takes, and compile a generated project."""

import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pwrl._system import count_workers
from pwrl.errors import PwrlError

# Each is kept if a probe builds and runs with it. -ffast-math lets sums and minima
# be vectorised, and flushes the denormal numbers that decaying rates would crawl through.
_WANTED_FLAGS = (
    "-ffast-math",
    "-march=native",
    "-mprefer-vector-width=512",
    "-fschedule-insns",
    "-fsched-pressure",
)
_PROBE = "int main(int n, char**) { return n * 0.5 > 1; }"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # its version and the CPU: whatever changes the machine code

    def build(self, project: Path) -> None:
        """Compile the Brian2 project in a directory to the program `main`.

        Parsing the same headers for each of Brian2's many small files would take most of the
        time, so they are joined. Only the fused run deserves full optimisation.
        """
        flags = self.probe_flags()
        hot = list(project.glob("code_objects/pwrl_fused_run*.cpp"))
        code_objects = sorted(set(project.glob("code_objects/*.cpp")) - set(hot))
        scheduler = project / "network.cpp"  # the anatomical layout runs it at every step
        frame = sorted(set(project.rglob("*.cpp")) - {*hot, *code_objects, scheduler})
        lifeline = (Path(__file__).with_name("templates") / "lifeline.cpp").read_text()
        (project / "frame.cc").write_text("".join(_include(x, project) for x in frame) + lifeline)
        rules = _join(code_objects, project) + _include(scheduler, project)
        (project / "rules.cc").write_text(rules)
        units = {str(source): ["-O3", *flags] for source in hot}
        units |= {"frame.cc": ["-O0"], "rules.cc": ["-O0" if hot else "-O1"]}

        def compile_unit(unit: str) -> str:
            self._call(project, *units[unit], "-c", unit, "-o", f"{unit}.o")
            return f"{unit}.o"

        with ThreadPoolExecutor(count_workers(None)) as pool:
            self._call(project, *flags, *pool.map(compile_unit, units), "-s", "-o", "main")

    def probe_flags(self) -> list[str]:
        """The wanted flags that work here: all at once if they do, else one by one."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.cpp").write_text(_PROBE)

            def work(*flags: str) -> bool:
                build = [*self.command, "-O3", "-Werror", *flags, "probe.cpp", "-o", "probe"]
                return all(_output(step, folder) is not None for step in (build, ["./probe"]))

            if work(*_WANTED_FLAGS):
                return list(_WANTED_FLAGS)
            return [flag for flag in _WANTED_FLAGS if work(flag)]

    def _call(self, directory: Path, *arguments: str) -> None:
        command = [*self.command, "-std=c++17", "-pthread", "-w", "-I.", *arguments]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if done.returncode:
            raise PwrlError(
                f"{self.command[0]} could not compile the circuit. Name another compiler in CXX, "
                f"or use Circuit(target='numpy'). It said:\n{done.stderr[:1500]}"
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
    for command in [shlex.split(named)] if named else [["c++"], ["g++"], ["clang++"]]:
        if (path := shutil.which(command[0])) and (found := _identify((path, *command[1:]))):
            return found
    return None


@functools.cache
def _identify(command: tuple[str, ...]) -> Compiler | None:
    # The predefined macros name the compiler's version and every instruction set of this CPU.
    macros = [*command, "-x", "c++", "-E", "-dM", os.devnull]
    identity = _output([*macros, "-march=native"]) or _output(macros)
    return Compiler(command, f"{platform.platform()}\n{identity}") if identity else None


def _output(command: list[str], directory: str | None = None) -> str | None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return None if done.returncode else done.stdout
