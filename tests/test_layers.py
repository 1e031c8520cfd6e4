"""The package's layers, read from every import in its source: also those in functions and types."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import pdgfast

LAYERS = [  # each imports only from itself and from the lines above it
    "_core arrays errors readonly",
    "resources display",
    "model",
    "io interop",
    "plan",
    "query",
    "solution",
    "solve score",
    "learn",
    "pdg",
    "merging",
    "__init__",
    "stream plot torch sklearn",
    "cluster",
    "cli",
    "__main__",
]
UPWARD = {  # what the public interface forces. None of them runs when pdgfast is imported
    ("errors", "solution"),  # the type of ConvergenceError.solution
    ("solution", "pdg"),  # Solution.to_model
    ("solution", "plot/__init__"),  # notebooks call a method, _repr_html_
    ("pdg", "plot/__init__"),
    *(("__init__", f"{name}/__init__") for name in ("cluster", "plot", "stream")),  # loaded on use
    ("__init__", "sklearn"),
    ("__init__", "torch"),
}
ROOT = Path(pdgfast.__file__).parent
SOURCES = {
    path.relative_to(ROOT).with_suffix("").as_posix(): path for path in sorted(ROOT.rglob("*.py"))
}


def imported(nodes):
    """The Python modules of pdgfast that these statements name."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, *steps in (name.split(".") for name in names):
            if package == "pdgfast":
                stems = [steps[:n] for n in range(len(steps), -1, -1)]
                paths = ("/".join(p) for stem in stems for p in (stem, [*stem, "__init__"]))
                yield next(path for path in paths if path in SOURCES)


@pytest.fixture(scope="module")
def trees():
    return {name: ast.parse(path.read_text("utf-8")) for name, path in SOURCES.items()}


@pytest.fixture(scope="module")
def imports(trees):
    return {(a, b) for a, tree in trees.items() for b in imported(ast.walk(tree)) if a != b}


def test_each_package_imports_only_from_the_layers_above_it(imports):
    layer = {name: i for i, line in enumerate(LAYERS) for name in line.split()}
    package = {name: name.split("/")[0] for name in SOURCES}
    assert set(package.values()) <= set(layer)
    across = {(a, b) for a, b in imports if package[a] != package[b]}
    assert {(a, b) for a, b in across if layer[package[b]] >= layer[package[a]]} - UPWARD == set()


def test_no_modules_import_each_other_in_a_circle(imports):
    order = TopologicalSorter()
    for a, b in imports - UPWARD:
        order.add(a, b)
    order.prepare()  # raises CycleError, which names the circle


def test_the_exceptions_are_needed_and_never_run_on_import(trees, imports):
    assert imports >= UPWARD
    assert not UPWARD & {(a, b) for a, tree in trees.items() for b in imported(tree.body)}
