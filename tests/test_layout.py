"""Imports go one way, between packages and within them. Private names have one home each."""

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
    *(
        "thresholds",
        "libraries",
        "errors",
        "sizes",
        "secrets",
        "launch",
        "simulator",
        "inject",
        "report",
        "render",
    ),
    *(
        "attach",
        "explain",
        "diff",
        "fit",
        "fix",
        "api",
        "notebook",
        "commands",
        "cli",
        "pytest_plugin",
    ),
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


def test_c_units_have_no_cycle():
    graph = {}
    for path in (ROOT / "src").rglob("*.[ch]"):
        unit = str(path.relative_to(ROOT / "src").with_suffix(""))
        used = set(re.findall(r'#include "(.*)\.h"', path.read_text()))
        graph[unit] = graph.get(unit, set()) | used - {unit}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)


def probe_code():
    """Each file of the probe, without its comments and includes."""
    pieces = re.compile(r"""/\*.*?\*/|#include [^\n]*|('(?:\\.|[^'])'|"(?:\\.|[^"])*")""", re.S)
    for path in (ROOT / "src" / "probe").rglob("*.[ch]"):
        yield path, pieces.sub(lambda match: match[1] or "", path.read_text())


@pytest.mark.parametrize(
    ("private", "homes"),
    [
        (r'"[^"\s]*(torch|c10)[^"\s]*"|"_Z[A-Z]\w*|(->|\.)_[a-z]\w*(?![\w."])', {"torch"}),
        (r"\b(PY_(MINOR_)?VERSION\w*|_Py\w+)", {"cpython"}),
        # `_exit` is the C library's, and `_Zn` and `_Zd` are C++'s new and delete.
        (r'"(\w+\.)*_(?!exit"|Z[nd])[a-zA-Z]\w*', {"torch", "cpython"}),
    ],
)
def test_private_names_stay_in_compat(private, homes):
    compat = ROOT / "src" / "probe" / "compat"
    found = {path: match[0] for path, code in probe_code() if (match := re.search(private, code))}
    assert {path: name for path, name in found.items() if path.parent.parent != compat} == {}
    assert {path.parent.name for path in found} == homes
