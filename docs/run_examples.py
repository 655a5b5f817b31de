"""Run a page's examples. Each is a `python` or `sh` block, with its output in a `text` block."""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

from pwrl.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(f"docs/{x}.md" for x in ("cookbook", "circuits", "stability", "brian2")),
    *(f"docs/{x}.md" for x in ("scorecard", "tables", "calibration")),
]
EXAMPLE = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>.*?)```(\n\n```text\n(?P<output>.*?)```)?", re.DOTALL
)


def run(example: re.Match, folder: Path) -> str:
    """What an example prints, in an empty folder that has only the examples' files."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
        if example["language"] == "python":
            exec(example["code"], {"__name__": "__main__"})
        else:
            for line in example["code"].replace("\\\n", " ").splitlines():
                if main(shlex.split(line)[1:]):
                    raise RuntimeError(f"This failed: {line}")
    return re.sub(r" +\n", "\n", printed.getvalue())
