"""Print each dependency pinned to the lowest version that pyproject.toml accepts."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    if lowest := re.match(r"([\w-]+)>=([\d.]+)", requirement):
        print(f"{lowest[1]}=={lowest[2]}")
