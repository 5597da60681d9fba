"""`whyoom diff`: on real runs, on stored recordings, and on reports whose figures are made up."""

import copy
import functools
import json
import random
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from playwright.sync_api import sync_playwright

from harness import record
from judging import FAULTY, STORE, stored_report
from shapes import assert_shape
from whyoom import _diff, cli
from whyoom.diff.comparison import compare
from whyoom.diff.model import DiffReport
from whyoom.diff.runs import load_run

pytestmark = pytest.mark.xdist_group(__name__)

MIB = 2**20
FORMAT_1 = Path(__file__).with_name("recordings") / "format-1"
LEAKY, MENDED = STORE / "mlp-loss-sum.faulty", STORE / "mlp-loss-sum.fixed"
HOSTILE = "x = '</code><img src=x> | `a` @you \x1b[H'"
BEFORE = """
    import torch
    blocks = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(3)))
    table = torch.ones(1 << 18)
    spare = torch.ones(1 << 19)
    cache = torch.zeros(1 << 20, dtype=torch.float16)
    out = blocks(torch.ones(256, 256))
"""
AFTER = """
    import torch
    # Two lines
    # are new.
    blocks = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(3)))
    table = torch.ones( 1<<18 )  # and this one is only spaced anew
    cache = torch.zeros(1 << 20, dtype=torch.float64)
    out = blocks(torch.ones(1024, 256))
    for _ in range(1):
        mask = out.bool()
"""


@pytest.fixture
def diff(tmp_path, capsys, monkeypatch):
    """Runs the command in this process: its status, its words on one line, and its errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with (
            mock.patch.object(sys, "argv", ["whyoom", "diff", *map(str, arguments)]),
            mock.patch.object(cli, "prepare_streams"),
        ):
            status = cli.main()
        out, err = capsys.readouterr()
        return status, " ".join(out.split()), err

    return run


def changes(before, after):
    report = compare(load_run(before), load_run(after))
    assert_shape(report, DiffReport)
    return report["diff"]


@functools.cache
def healthy():
    return stored_report(MENDED.name)


def saved(path, size=100 * MIB, peak=(), **keys):
    """A healthy run's report, with another peak and other keys."""
    report = copy.deepcopy(healthy())
    report["processes"][0]["devices"] = []
    report["peak"] |= {"bytes": size, **dict(peak)}
    path.write_text(json.dumps(report | keys))
    return path


def line_of(number, source, size):
    place = {"file": "/case/train.py", "line": number, "function": "f", "source": source}
    return place | {"part": "other", "bytes": size}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two checkouts, each with its own version of a package."""
    folder = tmp_path_factory.mktemp("diff")
    for name, source, version in (("old", BEFORE, "1.0"), ("né w", AFTER, "2.0")):
        (folder / name / f"My_Kit-{version}.dist-info").mkdir(parents=True)
        (folder / name / "my_kit.py").touch()
        record(folder / name, source.replace("import torch", "import torch, my_kit"))
    return folder / "old", folder / "né w"


def test_real_runs_are_compared_to_the_byte(runs):
    found = changes(*(folder / "run" for folder in runs))
    rows = [
        (line["was"] and line["was"]["line"], line["line"], line["before"], line["after"])
        for line in found["lines"]
    ]
    assert rows == [
        (5, 6, 2 * MIB, 8 * MIB),
        (6, 7, MIB, 4 * MIB),
        (4, 4, 2 * MIB, 0),
        (None, 9, 0, MIB // 4),
        (3, 5, MIB, MIB),
    ]
    assert [line["edited"] for line in found["lines"]] == [True, True, False, False, False]
    assert {line["file"] for line in found["lines"]} == {"train.py"}
    rise = found["peak"]["after"] - found["peak"]["before"]
    assert rise == sum(after - before for _, _, before, after in rows)
    assert rise == sum(part["after"] - part["before"] for part in found["parts"].values())
    assert found["modules"] == [
        {"module": "Sequential.*", "count": 3, "before": 3 * MIB // 4, "after": 3 * MIB}
    ]
    assert found["packages"] == [
        {"name": "my_kit", "before": "1.0", "after": "2.0", "imported": True}
    ]


def test_a_report_gives_what_its_folder_gives_however_it_was_saved(runs, tmp_path):
    expected = changes(*(folder / "run" for folder in runs))
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        text = (runs[1] / "report.json").read_text().replace("\n", "\r\n")
        (tmp_path / "saved").write_bytes(text.encode(encoding))
        found = changes(runs[0] / "report.json", tmp_path / "saved")
        assert found | {"runs": None} == expected | {"runs": None}


def test_the_text_leads_with_the_change(runs, diff):
    status, text, _ = diff("--json", "diff.json", *(folder / "run" for folder in runs))
    assert status == 0
    assert text.startswith("whyoom: the peak rose by 7.25 MiB (107%), from 6.75 MiB to 14 MiB")
    assert "+6 MiB 2 MiB 8 MiB train.py:6 (" in text and ", was line 5, edited)" in text
    assert "my_kit 1.0 to 2.0" in text and "table" not in text
    assert_shape(json.loads(Path("diff.json").read_text()), DiffReport)


@pytest.mark.slow
def test_a_model_of_very_many_modules_keeps_all_its_bytes_on_its_line(tmp_path):
    source = """
        import torch
        model = torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(LAYERS)))
        out = model(torch.ones(256, requires_grad=True))
    """
    for layers in ("500", "600"):
        record(tmp_path / layers, source.replace("LAYERS", layers))
    first = changes(tmp_path / "500/run", tmp_path / "600/run")["lines"][0]
    assert (first["line"], first["before"], first["after"]) == (3, 501 * 1024, 601 * 1024)


def test_a_recording_of_format_1(diff):
    (file,) = FORMAT_1.glob("*.whyoom")
    status, text, _ = diff("--fail-over", "0", FORMAT_1, file)
    assert status == 0 and "the peak is the same" in text
    assert all(line["before"] == line["after"] for line in changes(FORMAT_1, file)["lines"])


@pytest.mark.parametrize("case", FAULTY[::6], ids=lambda case: case.name)
def test_a_fault_comes_and_goes_and_every_line_is_counted_once(case):
    pair = STORE / f"{case.name}.fixed", STORE / f"{case.name}.faulty"
    came, went = changes(*pair), changes(*reversed(pair))
    assert {finding["change"] for finding in came["findings"]} == {"new"}
    assert {finding["change"] for finding in went["findings"]} == {"gone"}
    for side, folder in zip(("before", "after"), pair, strict=True):
        total = sum(line[side] for line in [*came["lines"], came["no_line"]])
        assert total == stored_report(folder.name)["peak"]["bytes"]


def test_a_finding_is_kept_through_an_edit_and_never_gone_from_a_run_that_could_not_tell(tmp_path):
    finding = stored_report(LEAKY.name)["findings"][0] | {"fingerprint": "another"}
    (kept,) = changes(LEAKY, saved(tmp_path / "edited", findings=[finding]))["findings"]
    (unseen,) = changes(LEAKY, saved(tmp_path / "short", judged=False))["findings"]
    assert (kept["change"], unseen["change"]) == ("kept", "unseen")


def matches(before, after):
    """Each line is (file, number, function, code). Gives each new number's old one."""
    sides = [
        ([(*line, line[3], "other", 1) for line in side], [], 0, 0) for side in (before, after)
    ]
    lines = json.loads(_diff.changes(*sides))["lines"]
    return {line["line"]: line["was"] and line["was"]["line"] for line in lines if line["after"]}


def test_lines_are_matched_through_renames_and_edits():
    old = [("a.py", 1, "f", "x=embed(ids)"), ("a.py", 2, "f", "y=torch.zeros(64,64)")]
    renamed = [("b.py", 11, "f", "x=embed(ids)"), ("b.py", 15, "f", "y=torch.zeros(96,64)")]
    assert matches(old, renamed) == {11: 1, 15: 2}
    assert matches(old, [("a.py", 7, "g", "x=embed(ids)")]) == {7: 1}
    assert matches(old, [("a.py", 2, "f", "mask=load()")]) == {2: None}
    assert matches(old, [("a.py", 9, "g", "y=torch.zeros(96,64)")]) == {9: None}
    library = [("lib/m.py", 10, "forward", ""), ("lib/m.py", 20, "forward", "")]
    assert matches(library, [(f, n + 100, *rest) for f, n, *rest in library]) == {110: 10, 120: 20}


def test_repeated_lines_keep_their_order_however_far_they_move():
    draw = random.Random(1)
    for _ in range(200):
        codes = draw.choices(["x=relu(x)", "x=norm(x)", *(f"v{n}=w{n}()" for n in range(9))], k=30)
        old = [("m.py", 3 * n, "forward", code) for n, code in enumerate(codes, 1)]
        new, shift = [], 0
        for file, number, *rest in old:
            shift += draw.choice([0, 0, 0, 1, 40])
            new.append((file, number + shift, *rest))
        assert matches(old, new) == {b[1]: a[1] for a, b in zip(old, new, strict=True)}


def test_an_older_report_that_lists_only_some_lines_leaves_the_others_unknown(tmp_path, diff):
    lines = [line_of(n, f"v{n} = make{n}()", MIB) for n in range(1, 14)]
    old = json.loads(saved(tmp_path / "old", peak={"lines": lines[:12]}).read_text())
    del old["packages"], old["peak"]["all_lines"], old["peak"]["all_modules"]
    del old["peak"]["unwatched"]
    (tmp_path / "old").write_text(json.dumps(old))
    first = changes(tmp_path / "old", saved(tmp_path / "new", peak={"all_lines": lines}))["lines"][
        0
    ]
    assert (first["line"], first["before"], first["after"]) == (13, None, MIB)
    assert "lists only its largest lines" in diff("old", "new")[1]


FAILED = {"end": {"how": "exit", "status": 1, "signal": None, "oom_killer": False}}
RAN_OUT = {"end": FAILED["end"] | {"how": "out-of-memory"}}


@pytest.mark.parametrize(
    ("percent", "before", "after", "status", "words"),
    [
        ("5%", {}, {"size": 105 * MIB}, 0, "is within the budget of +5% (105 MiB)"),
        ("5", {}, {"size": 105 * MIB + 1}, 86, "is over the budget of +5% (105 MiB), by 1 bytes"),
        (" 0,5 %", {}, {"size": 101 * MIB}, 86, "+0.5%"),
        ("5%", {"size": 0}, {}, 86, "rose by 100 MiB, from 0 bytes"),
        ("5%", {}, {"size": MIB, **RAN_OUT}, 86, "the later run ran out of memory"),
        ("5%", {}, {"size": MIB, **FAILED}, 87, "it failed with status 1"),
        ("5%", {}, {"size": 200 * MIB, **FAILED}, 86, "is over"),
        ("5%", FAILED, {"size": 200 * MIB}, 87, "the earlier run's peak may be too low"),
        ("5%", RAN_OUT, {}, 0, "is within"),
        ("5%", {}, {"peak": {"unwatched": ["mps: not followed"]}}, 87, "mps: not followed"),
        ("5%", {}, {"peak": {"device": "cuda:0"}}, 87, "different devices"),
        ("5%", {}, {"judged": False, "unwatched": ["too short"]}, 0, "is within"),
    ],
)
def test_the_budget(tmp_path, diff, percent, before, after, status, words):
    files = saved(tmp_path / "old", **before), saved(tmp_path / "new", **after)
    done = diff("--fail-over", percent, *files)
    assert done[0] == status and words in done[1]
    assert diff(*files)[0] == 0


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot read new: No such file"),
        (b"", "it is empty"),
        (b'{"format": 1, "pe', "not valid JSON"),
        (b"\x1f\x8b\x08\xff", "not valid JSON"),
        (b"[1]", "not a report of `whyoom run`"),
        (b'{"format": 1, "fit": {}}', "not a report of `whyoom run`"),
        (b'{"processes": []}', "no process of that job was recorded"),
        (b"WHYOOM\r\n\x02", "cannot read new"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, diff, content, words):
    if content is not None:
        (tmp_path / "new").write_bytes(content)
    status, text, errors = diff(MENDED, "new")
    assert (status, text, errors.count("\n")) == (2, "", 1)
    assert words in errors


@pytest.mark.slow
def test_a_damaged_report_is_compared_or_refused(tmp_path, diff):
    def cells(node):
        for key in node if isinstance(node, dict) else range(min(len(node), 1)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from cells(node[key])

    draw, report, statuses = random.Random(2), stored_report(LEAKY.name), set()
    report["processes"][0]["timeline"] = report["findings"][0]["history"] = []
    for node, key in draw.sample(list(cells(report)), 120):
        value, node[key] = node[key], draw.choice([None, -1, 2**70, 1.5, "\0\ud800", [], {}, [1]])
        (tmp_path / "new").write_text(json.dumps(report))
        node[key] = value
        statuses.add(diff("--fail-over", "5", "new", "new")[0])
    assert {0, 2} <= statuses <= {0, 2, 86, 87}


def test_no_file_of_the_users_is_lost(tmp_path, diff):
    report = saved(tmp_path / "main.json").read_text()
    (tmp_path / "README.md").write_text("mine")
    assert diff("--json", "main.json", "main.json", MENDED)[0] == 2
    assert diff("--markdown", "README.md", "main.json", MENDED)[0] == 2
    assert "not a percentage" in diff("--fail-over", "2GiB", "main.json", MENDED)[2]
    assert (Path("main.json").read_text(), Path("README.md").read_text()) == (report, "mine")
    for _ in range(2):
        assert diff("--markdown", "comment.md", "--json", "out", "main.json", MENDED)[0] == 0


@pytest.fixture
def hostile(tmp_path):
    peak = {"all_lines": [line_of(3, HOSTILE, 50 * MIB)]}
    packages = [{"name": "<b>[a](b)", "version": "1", "imported": True}]
    old = saved(tmp_path / "old", packages=[packages[0] | {"version": "0"}])
    return old, saved(tmp_path / "new", 150 * MIB, peak, packages=packages)


def test_markdown_keeps_users_text_as_text(diff, hostile):
    from markdown_it import MarkdownIt

    status, text, _ = diff("--fail-over", "5%", "--markdown", "comment.md", *hostile)
    page = MarkdownIt("commonmark").enable("table").render(Path("comment.md").read_text())
    assert status == 86 and "\x1b" not in text + page
    assert "<h3>The peak rose by 50 MiB (50%)" in page and "<strong>The peak is over" in page
    assert "<code>x = '&lt;/code&gt;&lt;img src=x&gt; | `a` @you \\x1b[H'</code>" in page
    assert "&lt;b&gt;[a](b) 0 to 1" in page


@pytest.mark.slow
def test_the_page_in_a_browser(tmp_path, diff, hostile):
    diff("--html", "diff.html", *hostile)
    address, trouble = (tmp_path / "diff.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        assert page.locator("h1").inner_text().startswith("The peak rose by 50")
        assert page.locator("li code").first.inner_text() == HOSTILE.replace("\x1b", "\\x1b")
        assert page.locator(".wo-rose").first.bounding_box()["width"] > 50
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert trouble == []
