"""Write the manual's equations and diagram, and update the rest from folders of results."""

import sys
from pathlib import Path

from PIL import Image

import pwrl
from pwrl.figures import draw

DOCS = Path(__file__).parent
PREFACE = """\
# The papers' claims

`pwrl figures` computes this table, at seed 0. Ranges and margins are 95% intervals.
[Validation](validation.md#the-papers-claims) sums it up.

"""
CIRCUITS = {"ideal": pwrl.Circuit(), "physiological": pwrl.PhysiologicalCircuit()}


def equations(name: str) -> str:
    text = pwrl.equations(CIRCUITS[name], pwrl.Bandit(means=[[6, 2], [2, 6]]))
    return text.replace(
        "# Model description",
        f"# Equations of the {name} circuit\n\n`pwrl.equations` wrote this page, for a bandit with "
        "two states and two actions.",
    )


def draw_circuit() -> None:
    task = pwrl.Bandit(means=[[6, 2], [2, 6]], trials=1)
    result = pwrl.simulate(task, circuit=CIRCUITS["physiological"])
    draw(result, "circuit").savefig(DOCS / "img" / "circuit.png", dpi=130)


def update(folder: Path) -> None:
    for shown in DOCS.glob("img/*.png"):
        if (folder / shown.name).exists():
            # Smaller and with fewer colours, to keep the repository light.
            image = Image.open(folder / shown.name).convert("RGB")
            image = image.resize([round(x * 2 / 3) for x in image.size], Image.Resampling.LANCZOS)
            image.quantize(128, Image.Quantize.FASTOCTREE).save(shown, optimize=True)
    if (folder / "claims.md").exists():
        table = (folder / "claims.md").read_text(encoding="utf-8").replace("| no |", "| **no** |")
        (DOCS / "claims.md").write_text(PREFACE + table, encoding="utf-8")


if __name__ == "__main__":
    for circuit in CIRCUITS:
        (DOCS / f"equations-{circuit}.md").write_text(equations(circuit), encoding="utf-8")
    draw_circuit()
    for results in sys.argv[1:]:
        update(Path(results))
