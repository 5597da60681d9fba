"""The engine on stored recordings of the cases. No program runs, and torch is not needed."""

import re

import pytest

from judging import (
    FAULTY,
    HEALTHY,
    STORE,
    assert_fault_is_named,
    assert_quiet,
    case_named,
    expected_of,
    stored_report,
)


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case.name)
def test_the_fault_is_named(case):
    report = stored_report(f"{case.name}.faulty")
    assert_fault_is_named(report, case)
    lines = (case / "faulty.py").read_text().splitlines()
    for finding in report["findings"]:
        assert finding["blame"]["source"] == lines[finding["blame"]["line"] - 1]
        assert finding["summary"] and finding["advice"]
    assert sum(report["peak"]["parts"].values()) == report["peak"]["bytes"]


@pytest.mark.parametrize("case", HEALTHY, ids=lambda case: case.name)
def test_the_twin_is_quiet(case):
    assert_quiet(stored_report(f"{case.name}.fixed"))


def test_a_run_that_met_its_limit():
    report = stored_report("gru-unrolled-loss.limited")
    finding, peak = report["findings"][0], report["peak"]
    assert finding["kind"] == report["end"]["how"] == "out-of-memory"
    assert finding["blame"]["line"] in expected_of(case_named("gru-unrolled-loss"))["lines"]
    error = finding["error"]
    assert error["allocated"] <= 25 << 20 < error["allocated"] + error["requested"]
    assert max(peak["parts"], key=peak["parts"].get) == "activations"


def test_a_heap_that_could_not_be_walked_leaves_the_line_that_made_the_bytes():
    (finding,) = stored_report("finalizers-hold-batches.unwalkable")["findings"]
    assert finding["kind"] == "unexplained"
    assert "torch.randn(32, 128)" in finding["blame"]["source"]
    assert 0.5 < finding["tensor_bytes_per_iteration"] / (32 * 128 * 4) < 2


def test_no_recording_names_a_folder_of_the_machine_that_made_it():
    for path in STORE.glob("*/*"):
        homes = set(re.findall(rb'[\0"]/(\w+)/[\w./-]+', path.read_bytes()))
        assert homes <= {b"case", b"env", b"py", b"src"}, path
