"""Bring the gallery and the table of claims up to date from folders of results."""

import sys
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parent
PREFACE = """\
# The papers' claims

`pwrl figures` computes this table, at seed 0. Ranges and margins are 95% intervals.
[Validation](validation.md#the-papers-claims) sums it up.

"""

for folder in map(Path, sys.argv[1:]):
    for shown in DOCS.glob("img/*.png"):
        if (folder / shown.name).exists():
            # Smaller and with fewer colours, to keep the repository light.
            image = Image.open(folder / shown.name).convert("RGB")
            image = image.resize([round(x * 2 / 3) for x in image.size], Image.Resampling.LANCZOS)
            image.quantize(128, Image.Quantize.FASTOCTREE).save(shown, optimize=True)
    if (folder / "claims.md").exists():
        table = (folder / "claims.md").read_text(encoding="utf-8").replace("| no |", "| **no** |")
        (DOCS / "claims.md").write_text(PREFACE + table, encoding="utf-8")
