import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from helpers import slow
from pwrl.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


# `make quick` runs these, which need few builds or none.
QUICK = (
    "learners/",
    "circuit/test_agreement.py",
    "circuit/test_dynamics.py",
    "circuit/test_equations.py",
    "circuit/test_free_run.py",
    "circuit/test_interventions.py",
    "experiments/test_offers_and_outcomes.py",
    "experiments/test_regret.py",
    "experiments/test_table",
    "experiments/test_tasks.py",
    "test_help.py",
    "test_release.py",
    "test_structure.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(QUICK):
            item.add_marker("quick")


def pytest_generate_tests(metafunc):
    """A test that takes `random` searches. Its module's `SEEDS` are how many it has in `make test`,
    and with `make validate`. PWRL_SEARCH gives the latter another number."""
    if "random" in metafunc.fixturenames:
        few, many = metafunc.module.SEEDS
        more = range(few, int(os.environ.get("PWRL_SEARCH", many)))
        seeds = [*range(few), *map(slow, more)]
        metafunc.parametrize("random", seeds, indirect=True)


@pytest.fixture
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public behavioural data are not beside the checkout")
    return folder


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder, and return (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
