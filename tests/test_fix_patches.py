"""Patches as text: what is derived from a finding, how it is shown and how it is written."""

import ast
import contextlib
import os
import random
import subprocess
import textwrap
import time
from pathlib import Path

import pytest

from harness import CASES
from shapes import blank
from whyoom.errors import WhyoomError
from whyoom.fix.patch import Patch
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Alters, Case
from whyoom.report.model import HolderData, Loop

SUM = (
    "total = 0\nfor x in data:\n    loss = f('é', x)\n    total += g('é') * loss  # é\nprint(total)"
)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finding_at(file, line, loop_line, kind, path, loop=None, **holder):
    place = {"file": str(file), "line": line, "function": None}
    return {
        "kind": kind,
        "blame": place,
        "stack": [place],
        "made_stack": [],
        "library": None,
        "evidence": "watched",
        "loop": blank(Loop)
        | {"counts": "iterations"}
        | {"file": str(file), "line": loop_line}
        | (loop or {}),
        "holders": [blank(HolderData) | {"path": path} | holder],
    }


def sum_patch(*files):
    patch = Patch()
    for file in files:
        finding = finding_at(file, 4, 2, "graph-kept", "total", scalar=True)
        _, patch = next(candidates(Case(finding, patch, True)))
    return patch


def offers(source, kind, path, whole=True, **facts):
    """For a program with its lines marked `# blame` and `# loop`: each change and its text."""
    source = textwrap.dedent(source).lstrip("\n")
    Path("a.py").write_text(source)
    marks = [source[: max(source.find(m), 0)].count("\n") + 1 for m in ("# blame", "# loop")]
    finding = finding_at("a.py", *marks, kind, path, **facts)
    found = candidates(Case(finding, Patch(), whole))
    return [(change, patch.source("a.py").text) for change, patch in found]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.py", SUM.encode() + b"\n"),
        ("my données/no end.py", SUM.encode()),
        ('quo"te.py', SUM.replace("\n", "\r\n").encode("utf-8-sig")),
        ("form-feed.py", SUM.replace("= 0", "= 0\f").encode()),
    ],
)
def test_git_and_apply_change_only_the_expression(name, data):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o750)
    patch = sum_patch(path)
    wanted = data.replace(b") * loss", b").item() * loss.item()")
    subprocess.run(["git", "apply"], input=patch.diff(), check=True)
    assert path.read_bytes() == wanted
    path.write_bytes(data)
    path.chmod(0o750)
    patch.apply(time.time_ns())
    assert path.read_bytes() == wanted
    assert path.stat().st_mode & 0o777 == 0o750


def test_new_lines_follow_the_files_encoding_ends_and_tabs():
    text = '# coding: latin-1\r\nfor x in data:\r\n\th = f(h, """é\r\n  b""")\r\n'
    Path("a.py").write_bytes(text.encode("latin-1"))
    _, patch = next(candidates(Case(finding_at("a.py", 3, 2, "graph-unused", "h"), Patch(), True)))
    assert patch.source("a.py").data == (
        b"# coding: latin-1\r\nimport torch\r\nwith torch.no_grad():\r\n\tfor x in data:\r\n"
        b'\t\th = f(h, """\xe9\r\n  b""")\r\n'
    )


def test_apply_writes_through_a_link():
    Path("real.py").write_text(SUM)
    Path("link.py").symlink_to("real.py")
    sum_patch("link.py").apply(time.time_ns())
    assert Path("link.py").is_symlink()
    assert "loss.item()" in Path("real.py").read_text()


@pytest.mark.parametrize("is_linked", [False, True])
def test_apply_keeps_the_owner_mode_links_and_attributes(is_linked):
    path = Path("a.py")
    path.write_text(SUM)
    path.chmod(0o640)
    with contextlib.suppress(OSError):  # only root can
        os.chown(path, 1000, 1001)
    with contextlib.suppress(OSError):  # not every file system has them
        os.setxattr(path, "user.origin", b"mine")
    if is_linked:
        os.link(path, "b.py")

    def properties():
        facts = path.stat()
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        return facts.st_uid, facts.st_gid, facts.st_mode, facts.st_nlink, attributes

    before = properties()
    sum_patch(path).apply(time.time_ns())
    assert properties() == before
    assert ["loss.item()" in each.read_text() for each in Path().iterdir()] == [True] * before[3]


def test_apply_refuses_a_file_that_was_saved_during_the_runs():
    Path("a.py").write_text(SUM)
    with pytest.raises(WhyoomError, match="has changed since the run"):
        sum_patch("a.py").apply(time.time_ns() - 10**10)


def test_apply_refuses_all_files_if_one_has_changed():
    for name in ("a.py", "b.py"):
        Path(name).write_text(SUM)
    patch = sum_patch("a.py", "b.py")
    Path("b.py").write_text(SUM + "\n# edited")
    with pytest.raises(WhyoomError, match="has changed since the run"):
        patch.apply(time.time_ns())
    assert Path("a.py").read_text() == SUM
    assert sorted(os.listdir()) == ["a.py", "b.py"]


@pytest.mark.parametrize("is_linked", [False, True])
def test_apply_takes_back_the_first_file_if_the_second_fails(
    monkeypatch, tmp_path_factory, is_linked
):
    for name in ("a.py", "b.py"):
        Path(name).write_text(SUM)
    if is_linked:
        os.link("a.py", tmp_path_factory.mktemp("elsewhere") / "a.py")
    patch, replace = sum_patch("a.py", "b.py"), Path.replace

    def failing(draft, target):
        if target.name == "b.py":
            raise OSError("the disk is gone")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(WhyoomError, match="the disk is gone"):
        patch.apply(time.time_ns())
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.py": SUM, "b.py": SUM}


def test_library_code_is_never_patched():
    path = Path("site-packages/package.py")
    path.parent.mkdir()
    path.write_text(SUM)
    assert not list(candidates(Case(finding_at(path, 4, 2, "graph-kept", "total"), Patch(), True)))


def test_a_second_saved_tensor_joins_the_first():
    (_, text), *_ = offers(
        """
        class Scale(Function):
            def forward(ctx, x):
                ctx.save_for_backward(x)
                y = x.exp()
                ctx.y = y  # blame
                return y
            def backward(ctx, grad):
                (x,) = ctx.saved_tensors
                return grad * ctx.y
        """,
        "cycle-late",
        "tensor.grad_fn -> ctx.y -> the same tensor",
    )
    assert text.count("save_for_backward") == 1
    assert "ctx.save_for_backward(x, y)  # blame" in text
    assert "(x,) = ctx.saved_tensors[:-1]" in text
    assert "grad * ctx.saved_tensors[-1]" in text


UNROLLED = """
    for x, y in pairs:  # loop
        out, h = rnn(x, h)  # blame
        loss = loss + cost(out, y)
    loss /= len(pairs)
    optimizer.zero_grad()
    loss.backward()
    """


def test_truncation_keeps_the_scale_and_the_gradients_of_earlier_windows():
    (change, text), *_ = offers(UNROLLED, "graph-unrolled", "h[*]")
    assert change.alters is Alters.GRADIENTS
    assert text.startswith(
        "optimizer.zero_grad()\n"
        "for position, (x, y) in enumerate(pairs):  # loop\n"
        "    if position and position % 20 == 0:\n"
        "        (loss / len(pairs)).backward()\n"
        "        loss = loss.detach()\n"
        "        h = tuple(part.detach() for part in h)\n"
    )
    assert text.count("zero_grad") == 1


def test_a_run_that_ended_before_the_backward_is_no_reason_for_no_grad():
    found = offers(UNROLLED, "graph-unused", "h", whole=False, graph_nodes=900)
    assert {change.alters for change, _ in found} == {Alters.GRADIENTS}


@pytest.mark.parametrize(
    ("use", "line"),
    [("print(kept[-5:], kept[-1])", "del kept[:-5]"), ("save(kept[-5:], kept)", None)],
)
def test_a_list_is_trimmed_only_if_nothing_reads_the_rest(use, line):
    found = offers(
        f"kept = []\nfor x in data:\n    kept.append(x)  # blame\n{use}\n", "values-kept", "kept[*]"
    )
    assert [text.splitlines()[3].strip() for _, text in found] == ([line] if line else [])


def test_any_finding_on_any_line_gives_only_patches_that_compile():
    kinds = ["graph-kept", "graph-unused", "graph-unrolled", "cycle-stuck", "traceback-kept"]
    kinds += ["view-pins", "values-kept", "step-grows", "context-buffers", "out-of-memory"]
    paths = ["", "[*]", "hidden", "state[*]", 'a.records[*]["x"]', "p.grad", "atexit", "Gcf.figs"]
    paths += ["ctx.mask", "f -> closure variable x._backward_hooks", "a saved tensor", "a.b -> c"]
    chance, offered = random.Random(0), 0
    for file in sorted(CASES.rglob("faulty.py")):
        original = Patch()
        lines = [n.lineno for n in ast.walk(original.source(file).tree) if isinstance(n, ast.stmt)]
        for _ in range(6):
            line = chance.choice(lines)
            finding = finding_at(file, line, line, chance.choice(kinds), chance.choice(paths))
            finding["holders"][0] |= {"scalar": True, "graph_nodes": chance.randrange(2)}
            finding["library"] = {"file": chance.choice(["/accelerate/", "/torchmetrics/"])}
            finding["library"]["keeps"] = chance.random() < 0.2
            finding["loop"] |= {"iterations": 9, "runs_backward": chance.random() < 0.3}
            for _, patch in candidates(Case(finding, original, chance.random() < 0.5)):
                compile(patch.source(file).data, file, "exec")
                offered += 1
    assert offered > 100


RECORDS = """
import collections, dataclasses
from replay import Transition
Row = collections.namedtuple("Row", "step loss")
@dataclasses.dataclass
class Entry:
    step: int
    loss: object
D = make_model()
for step in range(9):  # loop
    loss = f()
    {}  # blame
"""


@pytest.mark.parametrize(
    ("keeping", "patched"),
    [
        ("rows.append(Row(step, loss))", "Row(step, loss.item()))"),
        ("rows.append(Entry(step=step, loss=loss))", "loss=loss.item()))"),
        ("rows.append(Transition(step, (loss, 1)))", "(loss.item(), 1)))"),
        ("row = Row(step, loss)\n    rows.append(row)", "row = Row(step, loss.item())"),
        ("row = {'loss': loss}\n    print(row)\n    rows.append(row)", "{'loss': loss.item()}"),
        ("row = {'a': f()}\n    row['a'].backward()\n    rows.append(row)", "in row.items()})"),
        ("row = [f(), g()]\n    sum(row).backward()\n    rows.append(row)", "for v in row])"),
        ("row, _ = loss, step\n    rows.append(row)", "append(row.item())"),
        ("rows.append(D(loss))", "D(loss).item())"),
    ],
)
def test_a_record_is_mended_in_its_fields(keeping, patched):
    _, text = offers(RECORDS.format(keeping), "graph-kept", "rows[*]", scalar=True)[0]
    assert patched in text
