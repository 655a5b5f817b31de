"""The source has no circles of imports, and no module uses another's private names."""

import ast
import graphlib
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILES = {
    "pwrl."
    + ".".join(path.with_suffix("").parts[len(base.parts) :]).removesuffix(".__init__"): path
    for base, folders in (
        (ROOT, ("circuit", "learners", "experiments", "figures")),
        (ROOT / "src" / "pwrl", ("cli",)),
    )
    for folder in folders
    for path in (base / folder).rglob("*.py")
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items()}


def imports(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pwrl"):
            for alias in node.names:
                yield (
                    max(node.module, f"{node.module}.{alias.name}", key=FILES.__contains__),
                    alias.name,
                )


@pytest.mark.parametrize("depth", [2, 3, 9], ids=["folders", "subfolders", "files"])
def test_imports_go_one_way(depth):
    def cut(name):
        return ".".join(name.split(".")[:depth])

    graph = {}
    for module, path in FILES.items():
        if path.name != "__init__.py":  # it only gathers the public names
            graph.setdefault(cut(module), set()).update(
                {cut(x) for x, _ in imports(module)} - {cut(module)}
            )
    assert list(graphlib.TopologicalSorter(graph).static_order())
    if depth == 2:
        assert "pwrl.learners" not in graph["pwrl.circuit"]
        assert "pwrl.circuit" not in graph["pwrl.learners"]


def test_each_folder_of_experiments_uses_only_those_before_it():
    order = [
        "tables",
        "tasks",
        "running",
        "measures",
        "fitting",
        "scorecard",
        "workflows",
        "studies",
    ]
    for module in FILES:
        if module.startswith("pwrl.experiments."):
            used = {
                x.split(".")[2] for x, _ in imports(module) if x.startswith("pwrl.experiments.")
            }
            assert used <= {*order[: order.index(module.split(".")[2]) + 1]}, module


def test_only_the_runner_starts_workers_or_stores_work():
    def users(name):
        return {module for module in FILES if name in [x for _, x in imports(module)]}

    jobs = {"pwrl.experiments.running.jobs"}
    assert users("local_pool") == users("cluster") == jobs
    assert users("write_sealed") == jobs | {"pwrl.circuit.backend.cache"}


def private_names_of_others(module):
    """A subclass may use those that it inherits, through `self`."""
    nodes = list(ast.walk(TREES[module]))
    own = {getattr(x, "name", None) or getattr(x, "id", None) for x in nodes}
    own |= {x.attr for x in nodes if isinstance(x, ast.Attribute) and isinstance(x.ctx, ast.Store)}
    used = {
        x.attr
        for x in nodes
        if isinstance(x, ast.Attribute) and ast.unparse(x.value) not in ("self", "super()")
    }
    foreign = (used - own - {"_asdict", "_make"}) | {name for _, name in imports(module)}
    return [name for name in foreign if name.startswith("_") and not name.endswith("__")]


def test_a_private_name_stays_in_its_module():
    assert not {module: names for module in FILES if (names := private_names_of_others(module))}


def test_the_wheel_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {name for name, path in FILES.items() if path.name == "__init__.py"}
    assert packages <= set(settings["tool"]["setuptools"]["packages"])
