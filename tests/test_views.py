"""The page in a real browser, the terminal's plot, the trace, and a job that is still running."""

import json
import os
import pty
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from fitting import make_fit
from harness import ENVIRONMENT, WHYOOM, record, start, whyoom, write_script
from whyoom.render.chart import draw_chart
from whyoom.render.outcome import patch_lines
from whyoom.render.series import Layer, Series, memory_series
from whyoom.sizes import format_size

# One worker runs them all, since they share a slow fixture.
pytestmark = pytest.mark.xdist_group(__name__)

HOSTILE = "</script><img src=x>[bold red]\x1b[Hx"
SHOWN = HOSTILE.replace("\x1b", "\\x1b")
FILE = "<i>é [red]\x1b[J.py"
SECRET = "31337.25"

LEAK = f"""
    import time, torch
    model, logs = torch.nn.Linear(64, 64), {{"{HOSTILE}": []}}
    secret = torch.full((64, 64), float("31337" + ".25"))



    for _ in range(80):
        logs["{HOSTILE}"].append(model(secret).relu().sum())
        time.sleep(0.005)
"""
TRAINS = """
    import torch
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 9))
    for step in range(60):
        model(torch.ones(ROWS, 256)).sum().backward()
"""
RANKS = """
    import os, torch
    child = os.fork()
    os.environ["RANK"] = "0" if child else "1"
    model, kept = torch.nn.Linear(64, 64), []
    for _ in range(60):
        kept.append(model(torch.ones(64, 64)))
        if child:
            kept.clear()
    if child:
        os.wait()
"""
WAITS = """
    import select, sys, torch
    model, kept, table = torch.nn.Linear(64, 64), [], torch.ones(16 << 20)
    for step in range(10**9):
        kept.append(model(torch.ones(64, 64)))
        if step == 60:
            print("going", flush=True)
        if select.select([sys.stdin], [], [], 0.02)[0]:
            break
"""
TOO_BIG = f"""
    import torch
    torch.manual_seed(0)
    layers = [m for _ in range(12) for m in (torch.nn.Linear(256, 256), torch.nn.Tanh())]
    model, x = torch.nn.Sequential(*layers), torch.randn(2048, 256)
    print(round(model(x).mean().item(), 4))  # {HOSTILE}
"""
OUTPUTS = ("--html", "report.html", "--trace", "trace.json")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    write_script(folder / "leak", LEAK, FILE)
    large = TRAINS.replace("ROWS", "8192 if step == 50 else 256")
    return {
        "leak": record(folder / "leak", "", *OUTPUTS, program=(FILE,)),
        "error": record(folder / "error", large, "--limit", "20MiB", *OUTPUTS),
        "healthy": record(folder / "healthy", TRAINS.replace("ROWS", "256"), *OUTPUTS),
        "ranks": record(folder / "ranks", RANKS, *OUTPUTS),
        "empty": record(folder / "empty", "print()", *OUTPUTS),
    }


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, runs):
    """Opens a run's page. It must log nothing, and ask for nothing but itself."""
    trouble = []

    def open_page(name, **options):
        address = (runs[name].folder / "report.html").as_uri()
        page = browser.new_page(**options)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert trouble == []


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("leak", "Memory grows by"),
        ("error", "Out of memory on cpu"),
        ("healthy", "Nothing grows over 60 iterations"),
        ("ranks", "Memory grows by"),
        ("empty", "Nothing was recorded"),
    ],
)
def test_the_verdict_comes_first_and_the_page_fits_a_phone(visit, runs, name, verdict):
    page = visit(name, viewport={"width": 360, "height": 640})
    assert page.locator("main > section").first.locator("h1").inner_text().startswith(verdict)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "holds no tensor values" in page.locator("footer").inner_text()
    assert (runs[name].folder / "report.html").stat().st_size < 1_000_000


def test_a_leak_is_drawn_from_variable_to_bytes(visit, runs):
    page = visit("leak")
    assert (
        f"at iteration {runs['leak'].findings[0]['counted_at']}"
        in page.locator("dl").first.inner_text()
    )
    links = page.locator(".wo-chain").first.locator("code").all_inner_texts()
    assert links[:3] == ["logs", f'["{SHOWN}"]', "[*]"] and links[-1].endswith("iB")
    holder, plot = (page.locator(part).first.bounding_box() for part in (".wo-holder-0", "svg"))
    assert holder["height"] > plot["height"] / 3
    assert "forecast:" in page.locator("figcaption").first.inner_text()


def test_each_row_of_a_finding_has_its_own_label(visit):
    rows = visit("leak").locator("dl").first
    assert "not yet proved" in rows.inner_text()
    labels = [label for label in rows.locator("dt").all_inner_texts() if label]
    assert labels == ["counted", "forecast", "patch"]


def test_the_plot_ends_before_a_leak_is_released_however_much_else_is_held(tmp_path):
    source = """
        import time, torch
        model, table = torch.nn.Linear(64, 64), torch.ones(16 << 20)
        def train():
            kept = []
            for _ in range(80):
                kept.append(model(torch.ones(64, 64)))
                kept[-1].sum().backward()
                time.sleep(0.005)
        train()
    """
    layers = memory_series(record(tmp_path, source).report, 0).layers
    (held,) = (layer.values for layer in layers if layer.role == "holder-0")
    assert held[-1] == max(held) > 0


@pytest.mark.parametrize("spike", [0, 1, 5, 9])
def test_the_chart_reaches_the_peak_however_brief_it_was(spike):
    times = [0, 1, 5000, 5100, 5200, 5201, 5300, 5400, 5500, 5501]
    timeline = [
        {"ms": ms, "tensors": 1 << 20, "tensors_high": (9 if i == spike else 1) << 20, "host": 0}
        for i, ms in enumerate(times)
    ]
    process = {"timeline": timeline, "events": []}
    peak = {"bytes": 9 << 20, "limit": 9 << 20, "process": 0}
    chart = draw_chart(
        memory_series({"processes": [process], "findings": [], "peak": peak}, 0), process
    )
    corners = [tuple(map(float, point.split(","))) for point in chart.areas[0].points.split()]
    at_peak = [across for across, up in corners if up == chart.limit.at]
    assert max(at_peak) - min(at_peak) > 0.5


@pytest.mark.parametrize("top", [1500, 3_200_000, 1_700_000, 80 << 30])
def test_the_axis_has_round_sizes(top):
    series = Series([0, 1], [Layer("tensors", "tensors", [0, top])], "tensors")
    labels = [mark.label for mark in draw_chart(series, {"events": []}).sizes]
    assert len(labels) > 2
    assert all(re.fullmatch(r"\d+(\.5)?( \w+)?", label) for label in labels), labels


def test_an_error_shows_the_limit_and_the_peak(visit):
    text = visit("error").locator("main").inner_text()
    for part in ("limit 20 MiB", "Held when it failed", "By part", "By the line that made it"):
        assert part in text
    assert "Activations by module" in visit("healthy").locator("main").inner_text()


def test_each_process_opens_by_keyboard(visit):
    page = visit("ranks")
    leaking = page.locator("details", has_text="rank 1")
    assert "0 findings" in page.locator("details", has_text="rank 0").inner_text()
    for _ in range(4):
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    assert page.locator("details[open]").count() == 2
    assert "Memory grows by" in leaking.inner_text()


def test_light_and_dark(visit):
    pages = {scheme: visit("healthy", color_scheme=scheme) for scheme in ("light", "dark")}

    def brightness(scheme, what):
        page = pages[scheme]
        return int(re.search(r"\d+", page.evaluate(f"getComputedStyle(document.body).{what}"))[0])

    assert brightness("light", "color") < 64 < 192 < brightness("light", "backgroundColor")
    assert brightness("dark", "backgroundColor") < 64 < 192 < brightness("dark", "color")


def test_the_users_text_stays_text_in_every_view(visit, runs):
    run, page = runs["leak"], visit("leak")
    file = FILE.replace("\x1b", "\\x1b")
    assert page.locator("script, img").count() == 0
    assert SHOWN in page.locator(".wo-blamed").first.inner_text()
    assert page.locator(".wo-file").inner_text() == f"{file}:8"
    assert SHOWN in run.text and file in run.text
    html, trace = ((run.folder / name).read_text() for name in OUTPUTS[1::2])
    for text in (html, trace, run.err):
        assert "\x1b" not in text and SECRET not in text


def test_the_terminal_plots_growth_and_only_that(runs):
    top, *_, bottom = re.findall(r"\|([ ▁-█]+)\n", runs["leak"].err)
    assert top.startswith(" " * 20) and top.endswith("█") and bottom.endswith("█" * 20)
    assert len(runs["healthy"].err.splitlines()) == 2
    plain = whyoom(runs["error"].folder, "report", "run", env={"PYTHONIOENCODING": "ascii"})
    assert plain.returncode == 0 and "#" in plain.stdout


def test_the_trace_has_the_timeline_of_each_process(runs):
    for name, phase, kind in (("ranks", "X", "census"), ("error", "i", "out-of-memory")):
        events = json.loads((runs[name].folder / "trace.json").read_text())["traceEvents"]
        assert any((event["ph"], event["name"]) == (phase, kind) for event in events)
        for pid, process in enumerate(runs[name].report["processes"], 1):
            own = [e for e in events if (e["pid"], e["name"]) == (pid, "tensors")]
            assert [e["args"]["bytes"] for e in own] == [m["tensors"] for m in process["timeline"]]


def test_a_bad_output_or_a_finished_job_gets_one_line(runs):
    for flags, words in [(("--html", "no/page.html"), "cannot write"), (("--now",), "no job is")]:
        done = whyoom(runs["healthy"].folder, "report", *flags, "run")
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert words in done.stderr


def read_until(descriptor, words):
    text = b""
    while words.encode() not in text:
        piece = os.read(descriptor, 4096)
        assert piece, text
        text += piece
    return text.decode(errors="replace")


def test_a_running_job_can_be_followed_and_asked(tmp_path):
    command = [*WHYOOM, "report", "--follow", "run"]
    options = {"cwd": tmp_path, "env": ENVIRONMENT | {"TERM": "xterm"}}
    terminal, screen = pty.openpty()
    job = start(tmp_path, WAITS)
    try:
        assert job.stdout.readline() == "going\n"
        logged = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
        drawn = subprocess.Popen(command, stdout=screen, stdin=screen, **options)
        assert "still running" in read_until(logged.stdout.fileno(), "memory grows")
        sizes = []
        for _ in range(2):
            done = whyoom(tmp_path, "report", "--now", "--json", "now.json", "run")
            assert "64 MiB  table" in done.stdout, done.stderr
            (process,) = json.loads((tmp_path / "now.json").read_text())["processes"]
            entries = process["inventory"]["entries"]
            sizes += [one["bytes"] for one in entries if one["holder"]["path"] == "kept[*]"]
        assert sizes[0] < sizes[1]
        read_until(terminal, "\x1b[2K")
    finally:
        job.communicate("stop\n")
    last = logged.communicate()[0].decode().rpartition("whyoom: memory grows")
    assert "train.py:4" in last[2] and "still running" not in last[0][-100:]
    os.close(screen)
    with pytest.raises(OSError):  # how a terminal says that it has been closed
        read_until(terminal, "no such words")
    os.close(terminal)
    assert (job.returncode, logged.returncode, drawn.wait()) == (0, 0, 0)


def test_every_command_has_an_example(tmp_path):
    commands = re.findall(r"^    (\w+) ", whyoom(tmp_path, "--help").stdout, re.MULTILINE)
    assert {"run", "report", "explain"} <= set(commands)
    for name in commands:
        assert f"whyoom {name}" in whyoom(tmp_path, name, "--help").stdout.partition("examples:")[2]


@pytest.fixture(scope="module")
def fixed(runs, tmp_path_factory):
    runs["fixed"] = make_fit(
        tmp_path_factory.mktemp("fixed"), TOO_BIG, "14MiB", "--html", "report.html"
    )
    return runs["fixed"].fix


def test_the_page_of_a_fix_has_the_measured_changes_and_the_patch_near_the_top(fixed, visit):
    page = visit("fixed", viewport={"width": 360, "height": 640})
    verdict, outcome = page.locator("main > section").all()[:2]
    assert verdict.locator("h1").inner_text().startswith("Out of memory on cpu")
    assert "Proved" in outcome.locator("h2").inner_text()
    rows = [row.locator("td").all_inner_texts() for row in outcome.locator("tr").all()[1:]]
    assert [row[1] for row in rows] == [format_size(each["peak"]) for each in fixed["options"]]
    assert rows[0][3:] == ["the same", "the patch"]
    diff = fixed["patch"].replace("\x1b", "\\x1b").splitlines()[2:]
    for role, mark in ("added", "+"), ("removed", "-"):
        shown = outcome.locator(f".wo-{role} code").all_text_contents()
        assert shown == [line[1:] for line in diff if line.startswith(mark)] != []
    assert SHOWN in outcome.inner_text()
    assert page.locator("img, script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_patchs_lines_are_not_taken_for_headings():
    diff = "--- a/a b.py\t\n+++ b/a b.py\t\n@@ -4,2 +4,2 @@\n--- x\r\n+++ y\r\n z\n"
    diff += "\\ No newline at end of file\n--- a/c.py\n+++ b/c.py\n@@ -1 +1,2 @@\n+u\n v\n"
    assert list(patch_lines(diff)) == [
        ("a b.py", 4, "removed", "-- x"),
        ("a b.py", 4, "added", "++ y"),
        ("a b.py", 5, "kept", "z"),
        ("c.py", 0, "added", "u"),
        ("c.py", 1, "kept", "v"),
    ]
