"""Imports point down the layers of docs/architecture.md."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import botorch_rbi

PACKAGE = Path(botorch_rbi.__file__).parent
LAYERS = [
    {"cli", "report", "plots", "benchmarks", "ax"},
    {"study"},
    {"acquisition", "estimate", "calibration"},
    {"posterior"},
    {"surrogate", "simulators"},
    {"problem"},
    {"_utils"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
SIBLINGS = LAYERS[2]


def imported_names(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def home(name):
    is_export = name in botorch_rbi.__all__
    return getattr(botorch_rbi, name).__module__.split(".")[1] if is_export else name


@pytest.fixture(scope="module")
def imports():
    """For each module or subpackage of the top level, the others that it imports."""
    graph = {}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        own = {n.split(".")[1] for n in imported_names(path) if n.startswith("botorch_rbi.")}
        homes = {home(name) for name in own}
        graph.setdefault(part, set()).update(homes - {part})
    return graph


def test_every_part_has_a_layer(imports):
    assert set(imports).union(*imports.values()) == set(DEPTH)


def test_imports_point_down_and_siblings_stay_apart(imports):
    pairs = [(part, other) for part in imports for other in imports[part]]
    assert [(a, b) for a, b in pairs if DEPTH[b] < DEPTH[a] or {a, b} <= SIBLINGS] == []


def test_the_parts_of_a_layer_form_no_cycle(imports):
    assert set(TopologicalSorter(imports).static_order()) == set(DEPTH)
