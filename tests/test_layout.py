"""Imports go one way, between packages and within them."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python" / "whyoom"
# Each may import only those before it.
LAYERS = [
    *("errors", "sizes", "secrets", "launch", "simulator", "inject", "report", "render"),
    *("explain", "fit", "fix", "api", "notebook", "commands", "cli", "pytest_plugin"),
    *("__init__", "__main__"),
]


def imports():
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        name = ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")
        graph[name] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.ImportFrom):
                continue
            package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
            module = resolve_name("." * node.level + (node.module or ""), package)
            if module.partition(".")[0] == "whyoom":
                for alias in node.names:
                    inner = f"{module}.{alias.name}".removeprefix("whyoom.")
                    is_module = PACKAGE.joinpath(*inner.split(".")).with_suffix(".py").exists()
                    graph[name].add(inner if is_module else inner.rpartition(".")[0])
        graph[name].discard("")  # the C modules
    return graph


def test_python_imports_follow_the_layers_and_have_no_cycle():
    graph = imports()
    backwards = [
        (module, used)
        for module, all_used in graph.items()
        for used in all_used
        if LAYERS.index(used.split(".")[0]) > LAYERS.index(module.split(".")[0])
    ]
    assert backwards == []
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


@pytest.mark.xfail(strict=True)
def test_c_units_have_no_cycle():
    graph = {}
    for path in (ROOT / "src").rglob("*.[ch]"):
        unit = str(path.relative_to(ROOT / "src").with_suffix(""))
        used = set(re.findall(r'#include "(.*)\.h"', path.read_text()))
        graph[unit] = graph.get(unit, set()) | used - {unit}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)
