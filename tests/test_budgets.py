"""Budgets for the peak: `run --fail-on-peak`, the pytest marker, and the manual's example."""

import copy
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from harness import call, record, whyoom, write_script
from judging import stored_report
from whyoom.report.budget import judge_peak
from whyoom.report.load import complete_report

ROOT = Path(__file__).parents[1]
MIB = 2**20
EIGHT_MIB = """
    import sys, torch
    kept = torch.ones(1 << 20)
    kept.clone()
    sys.exit(int(sys.argv[1]))
"""
MARKED = """
    import pytest, torch

    @pytest.mark.peak_memory("9MiB")
    def test_within(): torch.ones(2 << 20)

    @pytest.mark.peak_memory("9 mb")
    def test_over(): torch.ones(4 << 20)

    @pytest.mark.peak_memory(9 << 20)
    def test_after_a_higher_peak(): torch.ones(2 << 20)

    @pytest.fixture
    def table(): return torch.ones(2 << 20)

    @pytest.mark.peak_memory("9MiB")
    def test_fixtures_count(table): table.clone()

    @pytest.mark.peak_memory("lots")
    def test_no_size(): pass

    @pytest.mark.no_memory_growth
    @pytest.mark.peak_memory("1MiB")
    def test_both():
        model = torch.nn.Linear(64, 64)
        for _ in range(40):
            model(torch.ones(8192, 64))
"""


@pytest.mark.parametrize(
    ("flags", "own", "status", "words"),
    [
        (["8MiB"], 0, 0, "the peak of 8 MiB on cpu is within the budget of 8 MiB"),
        (["6mb"], 0, 86, "train.py:2 kept = torch.ones(1 << 20)"),
        (["6mb"], 3, 3, "is over the budget of 6 MiB, by 2 MiB"),
        (["6mb", "--fail-on-growth"], 0, 86, "cannot tell whether memory grows"),
        (["8MiB", "--fail-on-growth"], 0, 87, "is within the budget"),
    ],
)
def test_the_status_of_a_run(tmp_path, flags, own, status, words):
    run = record(tmp_path, EIGHT_MIB, "--fail-on-peak", *flags, program=("train.py", str(own)))
    assert run.status == status and words in run.text


def test_a_program_that_failed_or_was_not_recorded_is_never_called_within_budget(tmp_path):
    failed = record(tmp_path / "a", EIGHT_MIB, "--fail-on-peak", "1GiB", program=("train.py", "3"))
    unseen = record(tmp_path / "b", "print()", "--fail-on-peak", "1GiB")
    assert failed.status == 3 and "budget" not in failed.text
    assert unseen.status == 87 and "cannot tell whether the peak is within" in unseen.text


def test_only_gaps_in_the_count_of_tensors_put_the_peak_in_doubt():
    def outcome(kind, budget=100 * MIB):
        report = copy.deepcopy(stored)
        gap = {"kind": kind, "process": 0, "device": None, "name": "x", "bytes": 0, "loop": None}
        return judge_peak(complete_report(report | {"gaps": [gap]}, ()), budget).outcome

    stored = stored_report("mlp-loss-sum.fixed")
    assert [outcome(kind) for kind in ("device", "stopped", "cpu-hook")] == ["unknown"] * 3
    assert (outcome("host-hook"), outcome("stopped", 1024)) == ("within", "over")
    simulated = stored | {"simulated": {"exact": True}}
    assert "no tensor was made on the simulated GPU" in judge_peak(simulated, 100 * MIB).sentence


def test_the_fullest_gpu_counts_though_another_ran_out():
    report = stored_report("mlp-loss-sum.fixed")
    report["peak"] |= {"device": "cuda:0", "bytes": MIB}
    report["processes"][0]["devices"] = [
        {"device": device, "peak": peak} for device, peak in (("cpu", 9 * MIB), ("cuda:1", 3 * MIB))
    ]
    assert "3 MiB on cuda:1 is over" in judge_peak(report, 2 * MIB).sentence


def outcomes(output):
    return {name: word for word, name in re.findall(r"^([A-Z]+) \S+::test_(\w+)", output, re.M)}


def test_the_marker(tmp_path):
    write_script(tmp_path, MARKED, "test_it.py")
    done = call([sys.executable, "-m", "pytest", "-rA", "--strict-markers"], tmp_path)
    failed = {"over", "fixtures_count", "no_size", "both"}
    assert outcomes(done.stdout) == {
        name: "FAILED" if name in failed else "PASSED"
        for name in (*failed, "within", "after_a_higher_peak")
    }
    assert done.stdout.count("peak of 16 MiB on cpu is over the budget of 9 MiB, by 7 MiB") >= 2
    assert "'lots' is not a size" in done.stdout and "UnwatchedMemory" not in done.stdout


@pytest.mark.slow
def test_under_whyoom_run_a_test_is_not_blamed_for_an_earlier_peak(tmp_path):
    write_script(tmp_path, MARKED, "test_it.py")
    done = whyoom(tmp_path, "run", "-m", "pytest", "-rA", "-k", "within or over or higher")
    expected = {"within": "PASSED", "over": "FAILED", "after_a_higher_peak": "PASSED"}
    assert outcomes(done.stdout) == expected
    assert done.stdout.count("had peaked over the budget before this test") == 1


@pytest.mark.simulated
@pytest.mark.slow
def test_the_manuals_example(tmp_path):
    """Each command exits with the status that its comment gives, and prints what is shown."""
    section = (ROOT / "docs/ci.md").read_text().partition("## Guard a GPU job")[2]
    commands, shown = re.findall(r"```\w*\n(.*?)```", section, re.DOTALL)[:2]
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    steps = re.findall(r"^# .*status (\d+).*\nwhyoom (.*)", commands.replace("\\\n", ""), re.M)
    assert len(steps) == commands.count("\nwhyoom ") == 3
    for status, command in steps:
        done = whyoom(tmp_path, *shlex.split(command), fresh=True)
        assert done.returncode == int(status), done.stderr
    assert {*shown.splitlines()} - {"..."} <= {*done.stdout.splitlines()}
    assert "gpu_train.py:21" in (tmp_path / "comment.md").read_text()
