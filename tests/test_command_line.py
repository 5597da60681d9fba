"""Bad input gets one clear line, and users' text stays text."""

import os
import pty
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from harness import ENVIRONMENT, WHYOOM, record, report_on, whyoom, write_script
from whyoom.sizes import format_size, parse_size

FIXTURES = Path(__file__).with_name("recordings")
LEAK = """import torch
kept = {"\\x1b[31m[bold]": []}
for step in range(60):
    kept["\\x1b[31m[bold]"].append(torch.ones(4096))  # [red]é\x1b[2J
"""


def assert_refused(done, *words):
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and line.startswith("whyoom: ")
    assert all(word in line for word in words), line


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "missing.py"], ["no script missing.py"]),
        (["run"], ["name a script"]),
        (["run", "--", "no-such-launcher"], ["no command no-such-launcher"]),
        (["run", "-o", "/proc/none", "train.py"], ["cannot write to /proc/none"]),
        (["run", "--json", "none/report.json", "train.py"], ["cannot write none/report.json"]),
        (["run", "--limit", "lots", "train.py"], ["'lots' is not a size"]),
        (["run", "--limit", "8", "train.py"], ["a number and a unit"]),
        (["report", "train.py"], ["train.py", "not a whyoom recording"]),
        (["report", "."], ["holds no recording"]),
        (["report", "nowhere"], ["nowhere", "No such file"]),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, arguments, words):
    write_script(tmp_path, "print('ran')")
    done = whyoom(tmp_path, *arguments)
    assert_refused(done, *words)
    assert done.stdout == ""


def test_an_unsupported_python_is_refused(tmp_path):
    write_script(tmp_path, "import sys; sys.version_info = (3, 9, 1)", "sitecustomize.py")
    write_script(tmp_path, "print('ran')")
    done = whyoom(tmp_path, "run", "train.py", env={"PYTHONPATH": str(tmp_path)})
    assert_refused(done, "3.10 to 3.14")


def test_the_version_is_shown(tmp_path):
    done = whyoom(tmp_path, "--version")
    assert (done.returncode, done.stdout) == (0, f"whyoom {version('whyoom')}\n")


def test_an_earlier_recording_is_kept(tmp_path):
    record(tmp_path, "print('ran')")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert_refused(whyoom(tmp_path, "run", "-o", "run", "train.py"), "already holds a recording")
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before
    for _ in range(2):
        whyoom(tmp_path, "run", "train.py")
    assert len(list((tmp_path / "whyoom-runs").glob("*/*.launch"))) == 2


def test_a_recording_of_format_1_still_opens(tmp_path):
    report = report_on(tmp_path, FIXTURES / "format-1")
    (finding,) = report["findings"]
    assert (finding["kind"], finding["blame"]["source"].strip()) == (
        "graph-kept",
        "train_loss += loss",
    )
    assert sum(report["peak"]["parts"].values()) == report["peak"]["bytes"] > 0


def test_a_recording_that_is_cut_short_is_refused(tmp_path):
    (whole,) = (FIXTURES / "format-1").glob("*.whyoom")
    (tmp_path / "cut.whyoom").write_bytes(whole.read_bytes()[:-40])
    assert_refused(whyoom(tmp_path, "report", "."), "cut.whyoom", "cut short")


def test_a_script_as_windows_saves_it_is_quoted_as_text(tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    (folder / "my train.py").write_bytes(b"\xef\xbb\xbf" + LEAK.replace("\n", "\r\n").encode())
    run = record(folder, "", program=("my train.py",))
    assert run.findings[0]["blame"]["source"] == LEAK.splitlines()[3]
    assert "my train.py:4" in run.err and "# [red]é\\x1b[2J" in run.err
    assert "\x1b" not in run.err


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_a_terminal_that_wants_it(no_color, coloured):
    ours, theirs = pty.openpty()
    environment = ENVIRONMENT | {"NO_COLOR": no_color, "TERM": "xterm"}
    command = [*WHYOOM, "report", FIXTURES / "format-1"]
    subprocess.run(command, stdout=theirs, env=environment, check=True)
    assert (b"\x1b[" in os.read(ours, 65536)) == coloured


@pytest.mark.parametrize("text", ["8GiB", "8gb", " 8 G ", "8192MB", "8589934592"])
def test_sizes_are_read_as_people_type_them(text):
    assert parse_size(text) == 8 << 30


def test_sizes_are_shown_to_three_figures():
    sizes = [0, 999, 1024, 10_416, 1010 << 20]
    assert [*map(format_size, sizes)] == ["0 bytes", "999 bytes", "1 KiB", "10.2 KiB", "0.99 GiB"]
