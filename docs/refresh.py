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
LEAD = (
    "`pwrl.equations` wrote this page, for a bandit with two states and two actions. On the site, "
    "a name in an expression links to the row that defines it."
)
OF_THE_PHYSIOLOGICAL = (
    " `warming_up` is 1 in the rests before the first trial, and `channel_2` is an axis of two "
    "channels, which are here the direct and the indirect pathway. The time constants of the STN "
    "and the GPe were [chosen for the beta rhythm](scorecard.md#what-was-fitted), and the others "
    "are assumed."
)
OF_STOPPING = re.compile(r"pause_|cancel_|signal_|_signal|from_arkypallidal|`stop")


def equations(name: str) -> str:
    title = f"# Equations of the {name} circuit\n\n{LEAD}"
    page = pwrl.equations(CIRCUITS[name], TASK)
    if name == "physiological":
        title, page = title + OF_THE_PHYSIOLOGICAL, page + stopping_pathway()
    return page.replace("# Model description", title)


def stopping_pathway() -> str:
    """The rows that only a stop-signal task has, under the headings of their tables."""
    text = "\n## The stopping pathway\n\nA stop-signal task adds or replaces these rows.\n"
    for block in pwrl.equations(CIRCUITS["physiological"], pwrl.StopSignal()).split("\n\n"):
        lines = block.splitlines()
        if rows := list(filter(OF_STOPPING.search, lines[2:])):
            text += "\n" + "\n".join([*lines[:2], *rows]) + "\n"
    return text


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


def in_markdown(rows: pd.DataFrame) -> str:
    lines = [list(rows), ["---"] * rows.shape[1], *rows.to_numpy()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_table(page: str, table: str) -> None:
    rewrite(DOCS / page, "(?<=<!-- table -->\n).*(?=<!-- end -->)", lambda _: f"\n{table}\n")


def card_tables(card) -> str:
    """A table for each section. It has no column for a verdict or a basis that all rows share."""
    rows, tables = card.to_dataframe(), []
    for section in SECTIONS:
        own = pd.DataFrame(map(card_entry, rows[rows["section"] == section].itertuples()))
        shared = [x for x in ("verdict", "basis") if own[x].nunique() == 1]
        title = f"### {section.capitalize()}" + " (all passed)" * all(own["verdict"] == "passed")
        tables.append(f"{title}\n\n{in_markdown(own.drop(columns=shared))}")
    return "\n".join(tables)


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
            write_table("scorecard.md", card_tables(result.isel(circuit=0)))
    if (folder / "claims.csv").exists():
        claims = pd.read_csv(folder / "claims.csv").replace({"holds": {"no": "**no**"}})
        claims = claims.replace("^'", "", regex=True)  # which keeps a cell as text in a spreadsheet
        columns = ["holds", "claim", "measured", "published", "figure"]
        write_table("claims.md", in_markdown(claims[columns]))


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
