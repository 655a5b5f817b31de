"""Every study runs and is drawn. What they find is checked at full size, in test_claims.py."""

import ast
from importlib import import_module

import pandas as pd
import pytest
from matplotlib.figure import Figure

import pwrl
from pwrl.experiments.running.jobs import Jobs
from pwrl.experiments.studies.catalogue import CLAIMS, STUDIES, Gallery
from pwrl.figures import draw
from pwrl.figures.style import style


class OnlyTheLast(Jobs):
    """Runs the last point of each grid, and lets that stand for the others."""

    def map(self, calls):
        calls = list(calls)
        return super().map(calls[-1:]) * len(calls)


@pytest.fixture(scope="module")
def jobs():
    with OnlyTheLast("figures") as jobs:
        yield jobs


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_runs_in_jobs_and_has_a_figure_of_a_journals_width(
    name, jobs, tmp_path, monkeypatch
):
    gallery = Gallery(tmp_path, jobs, quick=True, seed=0, dots=None)
    result = gallery.result(name)
    with style():
        (figure := draw(result)).draw_without_rendering()
    assert round(figure.get_figwidth() * 25.4) in (89, 183)
    assert gallery.claims().claim.tolist() == [x.name for x in CLAIMS.get(name, ())]

    monkeypatch.setattr("pwrl.experiments.running.simulation.run_seeds", None)
    assert gallery.result(name).identical(result)


def test_the_command_writes_a_figure_with_its_numbers_and_restyles_it_without_simulating(
    command, tmp_path, monkeypatch
):
    arguments = ("figures", "online-em", "--quick", "--out", ".")
    assert command(*arguments, "--workers", 2)[0] == 0
    assert b"FontFile2" in (tmp_path / "online-em.pdf").read_bytes()  # TrueType, so editable
    assert len(pd.read_csv(tmp_path / "online-em.csv")) > 1
    assert pd.read_csv(tmp_path / "claims.csv").holds.tolist() == ["yes", "yes"]

    monkeypatch.setattr("pwrl.experiments.running.simulation.run_seeds", None)
    assert command(*arguments, "--svg", "--workers", 1)[0] == 0
    assert "trial</text>" in (tmp_path / "online-em.svg").read_text(encoding="utf-8")

    result, figure = pwrl.load(tmp_path / "results" / "online-em-quick.nc"), Figure()
    assert draw(result, axes=figure.subplots(1, 2)) is figure
    with pytest.raises(pwrl.InputError, match="needs 2 axes"):
        draw(result, axes=figure.axes[0])


def test_claims_are_not_judged_from_the_results_of_other_settings_or_code(tmp_path, monkeypatch):
    def gallery(seed=0):
        return Gallery(tmp_path, Jobs("figures"), quick=True, seed=seed, dots=None)

    gallery().result("constant-alpha")
    assert (len(gallery().claims()), len(gallery(seed=1).claims())) == (2, 0)
    monkeypatch.setattr("pwrl.experiments.studies.catalogue.package_digest", lambda: "edited")
    assert gallery().claims().empty


def test_the_studies_use_only_public_names(root):
    """They also share their bench, the scorecard's experiments, and plain statistics."""
    shared = ("studies", "scorecard", "measures.statistics", "measures.finding")
    shared = tuple(f"pwrl.experiments.{x}" for x in shared)
    machinery = ("bench", "catalogue", "walks", "compiled_walk")
    studies = [
        x for x in (root / "experiments" / "studies").glob("*.py") if x.stem not in machinery
    ]
    assert len(studies) >= 9
    for path in studies:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            module = getattr(node, "module", "")
            if module.startswith("pwrl") and not module.startswith(shared):
                public = getattr(import_module(module), "__all__", ())
                assert {x.name for x in node.names} <= {*public}, path.name
