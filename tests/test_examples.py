"""Each example asserts its own main result."""

import ast
import runpy
from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["own_population", "own_plasticity", "own_task", "own_learner"])
def test_an_example_is_short_uses_public_names_and_runs(root, name):
    path = root / "examples" / f"{name}.py"
    source = path.read_text(encoding="utf-8")
    assert len(source.splitlines()) <= 40
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pwrl"):
            assert {x.name for x in node.names} <= set(import_module(node.module).__all__)
        assert not getattr(node, "attr", "").startswith("_")
    runpy.run_path(str(path))
