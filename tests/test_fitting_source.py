"""What a change may assume about the source, and how changes are put together."""

import ast
import textwrap

import pytest

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost, compose
from whyoom.fix.fitting.liveness import is_read_after
from whyoom.fix.fitting.needs import FUNCTOOLS, Need, checkpoint_name
from whyoom.fix.patch import Patch
from whyoom.fix.source import Source, Unpatchable


def parsed(text, path="train.py"):
    return Source(path, textwrap.dedent(text).encode())


@pytest.mark.parametrize(
    ("is_read", "text"),
    [
        (False, "x = 1\nhere()\nx = 2\nprint(x)"),
        (True, "x = 1\nhere()\nx += 2"),
        (True, "x = 1\nhere()\ndel x"),
        (True, "x = 1\nhere()\nif a:\n x = 2\nprint(x)"),
        (False, "x = 1\nhere()\nif a:\n x = 2\nelse:\n x = 3\nprint(x)"),
        (False, "for i in r:\n x = f()\n g(x)\n here()"),
        (True, "for i in r:\n x = f()\n here()\nprint(x)"),
        (True, "for i in r:\n g(x)\n x = f()\n here()"),
        (True, "while x:\n x = f()\n here()"),
        (True, "for i in r:\n here()\n if a:\n  break\n x = 2\nprint(x)"),
        (True, "here()\nfor i in r:\n x = 2\nprint(x)"),
        (True, "def f():\n return x\nx = 1\nhere()\nf()"),
        (False, "def f(x):\n return x\nx = 1\nhere()\nf(2)"),
        (True, "def f():\n global x\n x = 1\n here()"),
        (True, "try:\n here()\n x = f()\nexcept E:\n print(x)"),
        (True, "try:\n here()\nfinally:\n print(x)"),
        (False, "def f():\n x = 1\n if a:\n  here()\n  return 0\n return x"),
    ],
)
def test_a_variable_is_dead_only_if_no_path_reads_it(is_read, text):
    source = parsed(text)
    statement = syntax.statement_of(source, syntax.calls(source.tree, "here")[0])
    assert is_read_after(source, statement, "x") == is_read


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(on=True)"),
        ("f(a, on=False)", "f(a, on=True)"),
        ("f(a,)", "f(a, on=True,)"),
        ("f((a))", "f((a), on=True)"),
        ("f(a, **b)", "f(a, **b, on=True)"),
        ("f(\n    a,  # é\n)", "f(\n    a,  # é\n    on=True,\n)"),
        ("f(\r\n    a,\r\n)", "f(\r\n    a,\r\n    on=True,\r\n)"),
    ],
)
def test_a_keyword_is_added_in_the_calls_own_style(before, after):
    source = parsed(before)
    call = syntax.find(source.tree, ast.Call)[0]
    assert source.edited(editing.set_keywords(source, call, {"on": "True"})).text == after


def change_on(patch, path, make, *needs):
    source = patch.source(path)
    return Change("", "", Cost.FREE, 0, source, make(source, source.tree.body), needs)


def test_a_change_applies_without_the_one_that_it_was_made_after(tmp_path):
    (path := tmp_path / "train.py").write_bytes(b"import torch\r\n\r\na = 1\r\nb = 2\r\nc = 3\r\n")
    original = Patch()
    first = change_on(original, path, lambda s, body: [s.after(body[1], "del a")], FUNCTOOLS)
    patched = compose(original, [], [first])
    second = change_on(patched, path, lambda s, body: editing.within(s, body[-1:], "x"))
    rests_on_first = change_on(patched, path, lambda s, body: [s.replace(body[3], "pass")])

    def text(*changes):
        return compose(original, [], changes).source(path).text.replace("\r\n", "|")

    assert text(second) == "import torch||a = 1|b = 2|with x:|    c = 3|"
    assert (
        text(first, second) == "import functools|import torch||a = 1|del a|b = 2|with x:|    c = 3|"
    )
    with pytest.raises(Unpatchable):
        text(rests_on_first)


def test_imports_and_functions_are_added_once_and_after_what_sets_up_torch(tmp_path):
    opening = '"""Doc."""\nimport os\nos.environ["A"] = "1"\nimport torch\n'
    (path := tmp_path / "train.py").write_text(opening + "checkpoint = 1\nimport json\n")
    original = Patch()
    name, need = checkpoint_name(original.source(path))
    helper = Need("def f():\n\tpass", (need, Need("import os")))
    changes = [change_on(original, path, lambda *_: [], helper) for _ in range(2)]
    assert name == "torch.utils.checkpoint.checkpoint"
    assert compose(original, [], changes).source(path).text == opening + (
        "import torch.utils.checkpoint\n\n\ndef f():\n    pass\n\n\ncheckpoint = 1\nimport json\n"
    )
