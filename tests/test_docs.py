import re
import runpy
import tomllib
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import nbclient
import nbformat
import pytest

import pwrl
from helpers import slow
from pwrl.circuit.interventions.base import KINDS
from pwrl.circuit.models.surprise import SURPRISE
from pwrl.experiments.running.config import to_experiment
from pwrl.experiments.studies.catalogue import CLAIMS
from pwrl.learners.rewards import REWARD_MODELS
from pwrl.learners.rules import RULES

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "run_examples.py"))
EXAMPLES = {
    f"{page}-{number}": example
    for page in RUNNER["PAGES"]
    for number, example in enumerate(
        RUNNER["EXAMPLE"].finditer((RUNNER["ROOT"] / page).read_text(encoding="utf-8"))
    )
}
NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)


SLOW = re.compile(
    r"calibrate|score\(|replay|pwrl fit|pwrl\.fit|"
    r"build_network|StopSignal|Depletion|Stimulate|Noise"
)


@pytest.mark.parametrize("name", [slow(x) if SLOW.search(y[0]) else x for x, y in EXAMPLES.items()])
def test_an_example_stands_alone_and_prints_what_the_manual_shows(name, tmp_path):
    with ExitStack() as stack:
        for registry in (SURPRISE, REWARD_MODELS, RULES, KINDS):  # which examples add to
            stack.enter_context(patch.dict(registry))
        printed, shown = RUNNER["run"](EXAMPLES[name], tmp_path), EXAMPLES[name]["output"]
    # In single precision another processor rounds otherwise, and a race can then end otherwise.
    rel = 0.03 if "physiological" in EXAMPLES[name][0].lower() else 0
    if shown is not None:
        assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
        for found, wanted in zip(NUMBER.finditer(printed), NUMBER.finditer(shown), strict=True):
            last_digit = 10.0 ** -len(wanted[1] or "")
            assert float(found[0]) == pytest.approx(float(wanted[0]), rel=rel, abs=1.1 * last_digit)


@pytest.mark.validate
def test_the_tutorial_runs_and_a_fresh_kernel_shows_its_first_figure(root, tmp_path):
    notebook = nbformat.read(root / "docs" / "tutorial.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert "pyplot" not in first.source
    assert "image/png" in first.outputs[-1].data
    assert (tmp_path / "habenula.pdf").exists()


def test_the_documented_configuration_is_valid(root):
    experiment = to_experiment(tomllib.loads(blocks(root / "docs" / "commands.md", "toml")[0]))
    assert (experiment.circuit.settle, experiment.interventions[0].factor) == (600, 0.9)


@pytest.mark.parametrize("name", ["ideal", "physiological"])
def test_the_manuals_equations_are_the_circuits_own(root, name):
    written = runpy.run_path(str(root / "docs" / "refresh.py"))["equations"](name)
    page = root / "docs" / f"equations-{name}.md"
    assert page.read_text(encoding="utf-8") == written, "Run `python docs/refresh.py`."


def test_the_reference_gives_a_default_with_the_fields_that_it_sets():
    assert "Default: `Softmax(beta=4.0)`" in " ".join(pwrl.calibrate.__doc__.split())


def test_every_link_leads_to_a_file(root):
    for page in [root / "README.md", *(root / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_manuals_table_has_every_claim(root):
    page = (root / "docs" / "claims.md").read_text(encoding="utf-8")
    assert [x.name for own in CLAIMS.values() for x in own if x.name not in page] == []
