"""Find a C++ compiler, learn which flags it takes, and compile a generated project."""

import functools
import os
import platform
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pwrl._system import count_workers
from pwrl.errors import PwrlError

# Tried in order; each is kept if a probe builds and runs with it. -ffast-math lets sums and minima
# be vectorised, and flushes the denormal numbers that decaying rates would crawl through.
_WANTED_FLAGS = (
    "-ffast-math",
    "-march=native",
    "-mcpu=native",
    "-mprefer-vector-width=512",
    "-fschedule-insns",
    "-fsched-pressure",
)
_PROBE = """#include <math.h>
double x[64];
int main(int n, char**) {
    for (int i = 0; i < 64; i++) x[i] = exp(n * i * 0.1) + log(n + i + 1.0);
    return x[n] < 0;
}"""
_COMMON_HEADERS = ("objects.h", "brianlib/common_math.h", "cmath", "fstream", "iostream")


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # its version and the CPU: whatever changes the machine code

    def build(self, project: Path) -> None:
        """Compile the Brian2 project in a directory to the program `main`."""
        flags = self._probe_flags(project)
        fast_math = [flag for flag in flags if flag == "-ffast-math"]
        # Only the time step deserves optimising, and parsing headers is most of the rest.
        plain = ["-O1", *fast_math]
        (project / "common.h").write_text("".join(f"#include <{x}>\n" for x in _COMMON_HEADERS))

        def compile_source(source: Path) -> str:
            if source.stem.startswith("fused_step"):
                options = ["-O3", *flags]
            else:
                options = ["-O0"] if source.parent == project else [*plain, "-include", "common.h"]
            self._call(project, *options, "-c", str(source), "-o", f"{source}.o")
            return f"{source}.o"

        with ThreadPoolExecutor(count_workers(None)) as pool:
            outer = pool.map(compile_source, sorted(project.glob("*.cpp")))
            self._call(project, *plain, "-x", "c++-header", "common.h", "-o", "common.h.gch")
            objects = [*pool.map(compile_source, sorted(project.glob("*/*.cpp"))), *outer]
        self._call(project, *flags, *objects, "-s", "-o", "main")

    def _probe_flags(self, directory: Path) -> list[str]:
        (directory / "probe.cc").write_text(_PROBE)
        flags: list[str] = []
        for flag in _WANTED_FLAGS:
            build = [*self.command, "-O3", "-Werror", *flags, flag, "probe.cc", "-o", "probe"]
            if (
                _output(build, directory) is not None
                and _output(["./probe"], directory) is not None
            ):
                flags.append(flag)
        return flags

    def _call(self, directory: Path, *arguments: str) -> None:
        command = [*self.command, "-std=c++17", "-w", "-I.", *arguments]
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        if done.returncode:
            raise PwrlError(
                f"{self.command[0]} could not compile the circuit. Name another compiler in CXX, "
                f"or use Circuit(target='numpy'). It said:\n{done.stderr[:1500]}"
            )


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


def _output(command: list[str], directory: Path | None = None) -> str | None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return None if done.returncode else done.stdout
