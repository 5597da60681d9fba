"""Patches for a run that did not reach the end: what the text must show of the rest."""

import textwrap
from pathlib import Path

import pytest

from shapes import blank
from whyoom.fix.likely import add_likely_patches
from whyoom.fix.patch import Patch
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Case
from whyoom.report.model import HolderData, Loop


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finding_in(source, kind, path, trains=False):
    """The lines are marked `# blame`, `# loop` and, if one is in a function, `# call`."""
    Path("a.py").write_text(source := textwrap.dedent(source))
    places = {
        mark: {"file": "a.py", "line": number, "source": line, "function": "f"}
        for number, line in enumerate(source.splitlines(), 1)
        for mark in ("blame", "loop", "call")
        if f"# {mark}" in line
    }
    return {
        "kind": kind,
        "blame": places["blame"],
        "context": [places["blame"]],
        "stack": [places[mark] for mark in ("blame", "call") if mark in places],
        "made_stack": [],
        "library": None,
        "evidence": "watched",
        "loop": blank(Loop)
        | {"counts": "iterations"}
        | places["loop"]
        | {"iterations": 99, "runs_backward": trains},
        "holders": [blank(HolderData) | {"path": path}],
    }


def best(finding, whole=False):
    return next((change for change, _ in candidates(Case(finding, Patch(), whole))), None)


ENCODE = """
def f(batches):
    rows = []
    for batch in batches:  # loop
        rows.append(net(batch))  # blame
    return stack(rows)
"""


@pytest.mark.parametrize(
    ("rest", "wanted"),
    [
        ("print(f(data))  # call", "run `f` under"),
        ("print(f(data))  # call\nf(few).sum().backward()", "this call of `f`"),
        ("x = f(data)  # call\nprint(x)\nfor x in few:\n    f(x).backward()", "this call of `f`"),
        ("x = f(data)  # call\nloss = head(x)\nloss.backward()", None),
        ("x = f(data)  # call\nimport other\nother.learn(1, x)", None),
        ("x = f(data)  # call\nimport other\nother.learn(x, 1)", "run `f` under"),
        ("def training_step(self):\n    return cost(f(data))  # call", None),
    ],
)
def test_no_grad_is_confined_to_what_no_backward_can_follow(rest, wanted):
    Path("other.py").write_text("def learn(shown, y):\n    print(shown)\n    y.sum().backward()\n")
    change = best(finding_in(ENCODE + rest, "graph-unused", "rows[*]"))
    assert not change.doubt and wanted in change.what if wanted else change.doubt


TRAINS = """
def f(value):
    kept.append(value * 2)  # blame
for batch in data:  # loop
    loss = net(batch)
    loss.backward()
    f(loss)  # call
"""


def test_a_helper_with_unseen_callers_gets_a_patch_for_any_value():
    change = best(finding_in(TRAINS + "print(sum(kept))", "graph-kept", "kept[*]", True))
    assert not change.doubt and not change.suits_any_caller
    change = best(finding_in(TRAINS + "f(0.5)", "graph-kept", "kept[*]", True))
    assert not change.doubt and change.suits_any_caller
    change = best(finding_in(TRAINS + "sum(kept).backward()", "graph-kept", "kept[*]", True))
    assert "a.py:8 may need the graph" in change.doubt.reason


def test_an_exception_that_may_be_raised_later_keeps_its_traceback():
    source = "for x in data:  # loop\n    errors.append(error)  # blame\n"
    assert not best(finding_in(source + "print(len(errors))", "traceback-kept", "errors[*]")).doubt
    assert best(finding_in(source + "raise errors[0]", "traceback-kept", "errors[*]")).doubt


@pytest.mark.parametrize(
    ("head", "name", "tail", "tried", "shown"),
    [
        ("def f():\n    kept = []", "kept", "f()  # call", True, True),
        ("def f(kept):", "kept", "f(mine)\nsave(mine)", False, False),
        ("def f():\n    kept = mine", "kept", "f()\nsave(mine)", False, False),
        ("def f():\n    kept = mine = []", "kept", "    return mine", False, False),
        ("def f():\n    kept = []", "kept", "    return kept", False, False),
        ("def f():\n    kept = []", "kept", "    return sum(kept), kept", False, False),
        ("def f():\n    log.kept = []", "log.kept", "f()  # call\nlog.show()", True, True),
        ("def f():\n    log.kept = []", "log.kept", "f()  # call\nsave({'log': log})", True, False),
    ],
)
def test_a_list_that_is_also_someone_elses_is_not_trimmed(head, name, tail, tried, shown):
    body = f"    for x in data:  # loop\n        {name}.append(x)  # blame\n        see({name}[-1])"
    finding = finding_in(f"{head}\n{body}\n{tail}\n", "values-kept", f"{name}[*]")
    assert bool(best(finding, whole=True)) == tried
    assert bool(tried and not best(finding).doubt) == shown
    operands = [{"name": name, "type": "list"}]
    finding["holders"][0] |= {"changed_at": finding["blame"], "operands": operands}
    add_likely_patches({"notes": [], "findings": [finding], "own_paths": []})
    assert bool(finding["likely_patch"]) == shown
