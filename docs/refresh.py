"""Write what is generated in the manual.

Without arguments, that is the equations and the diagram. An argument is a folder of results, whose
pictures and tables are taken, or `examples`, which runs those and takes what they print and draw.
"""

import html
import io
import re
import sys
import tempfile
from pathlib import Path
from runpy import run_path
from unittest.mock import patch

import pandas as pd
from PIL import Image

import pwrl
from pwrl.experiments.measures.finding import SECTIONS, in_words
from pwrl.experiments.measures.statistics import in_three_digits
from pwrl.figures import draw, views
from pwrl.figures.style import style

DOCS = Path(__file__).parent
CIRCUITS = {"ideal": pwrl.Circuit(), "physiological": pwrl.PhysiologicalCircuit()}
TASK = pwrl.Bandit(means=[[6, 2], [2, 6]], trials=1)


def equations(name: str) -> str:
    return pwrl.equations(CIRCUITS[name], TASK).replace(
        "# Model description",
        f"# Equations of the {name} circuit\n\n`pwrl.equations` wrote this page, for a bandit with "
        "two states and two actions.",
    )


def rewrite(page: Path, pattern: str, replacement) -> None:
    text = page.read_text(encoding="utf-8")
    page.write_text(re.sub(pattern, replacement, text, flags=re.DOTALL), encoding="utf-8")


def pages_that_show(name: str) -> list[Path]:
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    return [x for x in pages if f"img/{name}.png" in x.read_text(encoding="utf-8")]


def show(figure, name: str) -> None:
    """Keep a figure that the manual shows. Its note leaves the picture, and becomes a caption."""
    note = html.escape(" ".join(figure.get_supxlabel().split()), quote=False)
    for page in pages_that_show(name):
        before = rf'(img/{name}\.png\)\n\n<p class="caption">).*?(?=</p>)'
        rewrite(page, before, lambda found: found[1] + note)
    if pages_that_show(name):
        figure.supxlabel("")
        with style():
            figure.savefig(picture := io.BytesIO(), format="png", dpi=170)
        # With fewer colours, to keep the repository light.
        image = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        image.save(DOCS / "img" / f"{name}.png", optimize=True)


def write_table(page: str, rows: pd.DataFrame) -> None:
    lines = [list(rows), ["---"] * rows.shape[1], *rows.to_numpy()]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    rewrite(DOCS / page, "(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: f"\n{table}\n")


def card_table(card) -> pd.DataFrame:
    rows = card.to_dataframe()
    return pd.DataFrame(
        entry
        for section in SECTIONS
        for entry in (
            {"verdict": "", "finding": f"**{section.capitalize()}**"},
            *map(card_entry, rows[rows["section"] == section].itertuples()),
        )
    ).fillna("")


def card_entry(x) -> dict[str, str]:
    control = "no value" if pd.isna(x.control_value) else in_three_digits(x.control_value)
    return {
        "verdict": "passed" if x.passed else "**failed**" if x.scored else "shown",
        "finding": x.Index,
        "circuit": f"{in_three_digits(x.value)} ± {x.margin:.2g} {x.unit}",
        "passes": in_words(x.low, x.high) + (", borrowed" if x.tolerance == "borrowed" else ""),
        "control": f"{control} without {x.without}",
        "basis": x.basis,
        "source": x.source,
    }


def take_results(folder: Path) -> None:
    for path in (*folder.glob("*.nc"), *folder.glob("results/*.nc")):
        result = pwrl.load(path)
        prefix = (
            ""
            if result.attrs["kind"] in ("study", "score")
            else f"{path.stem.removesuffix('-curves')}-"
        )
        for view in views.views_of(result):
            if pages_that_show(prefix + view):
                show(draw(result, view), prefix + view)
        if result.attrs["kind"] == "score":
            write_table("scorecard.md", card_table(result.isel(circuit=0)))
    if (folder / "claims.csv").exists():
        claims = pd.read_csv(folder / "claims.csv").replace({"holds": {"no": "**no**"}})
        claims = claims.replace("^'", "", regex=True)  # which keeps a cell as text in a spreadsheet
        write_table("claims.md", claims[["holds", "claim", "measured", "published", "figure"]])


def take_examples() -> None:
    examples = run_path(str(DOCS / "run_examples.py"))

    def with_output(example: re.Match) -> str:
        with (
            tempfile.TemporaryDirectory() as folder,
            patch("pwrl.figures.save", lambda *x: drawn.append(x[:2])),
        ):
            printed = examples["run"](example, Path(folder))
        code = example[0].partition("\n\n```text")[0]
        return code if example["output"] is None else f"{code}\n\n```text\n{printed}```"

    for page in (DOCS.parent / x for x in examples["PAGES"]):
        drawn: list = []
        text = examples["EXAMPLE"].sub(with_output, page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")
        for figure, name in drawn:
            show(figure, name)


if __name__ == "__main__":
    for circuit in CIRCUITS:
        (DOCS / f"equations-{circuit}.md").write_text(equations(circuit), encoding="utf-8")
    show(draw(pwrl.simulate(TASK, circuit=CIRCUITS["physiological"]), "circuit"), "circuit")
    for source in sys.argv[1:]:
        take_examples() if source == "examples" else take_results(Path(source))
