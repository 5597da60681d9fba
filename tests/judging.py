"""The cases, and what a report on each has to say.

A case's expect.json has a `summary`. If the case has a faulty.py, it also has:

kind                  The finding's kind.
holder                Names, of which one is in the holder's path; null if nothing is held.
lines                 The lines that may be blamed.
bytes_per_iteration   The rate, right to a factor of two; 0 if nothing grows. It comes from the
                      program's sizes or a measurement without whyoom, as `rate_from` may say.
descriptors_per_iteration   In place of that, where it is files that pile up.
also                  The kind, holder and lines of a second fault.
fix                   "proved" if `whyoom fix` proves a patch, "advice" if it need not have one.
remedy                In place of all these, where only the peak is too high: its first remedy.
"""

import json
import re
from pathlib import Path

import pytest

from harness import CASES
from whyoom.report.load import read_report

STORE = Path(__file__).with_name("recordings") / "cases"
# The cases in `cuda` show nothing on a CPU. test_gpu_weights.py runs them.
FAULTY, HEALTHY = (
    sorted(path.parent for path in CASES.glob(f"*/*/{name}") if path.parts[-3] != "cuda")
    for name in ("faulty.py", "fixed.py")
)


def case_named(name):
    (case,) = CASES.glob(f"*/{name}")
    return case


def expected_of(case):
    return json.loads((case / "expect.json").read_text())


def stored_report(name):
    assert (STORE / name).exists(), f"record it with `make recordings ONLY={name}`"
    return read_report(STORE / name)


def assert_fault_is_named(report, case, rate=True):
    expected, findings = expected_of(case), report["findings"]
    faults = [expected, *filter(None, [expected.get("also")])]
    said = [(found["kind"], found["holder"], found["blame"]["line"]) for found in findings]
    assert len(findings) == len(faults), said
    for fault in faults:
        blamed = [found for found in findings if found["blame"]["line"] in fault["lines"]]
        assert [found["kind"] for found in blamed] == [fault["kind"]], said
        assert Path(blamed[0]["blame"]["file"]).name == "train.py"
        if fault["holder"] is None:
            assert blamed[0]["holder"] is None, said
        else:
            names = "|".join(map(re.escape, fault["holder"]))
            assert names and re.search(rf"\b({names})\b", blamed[0]["holder"] or ""), said
    if rate:
        assert_rate(findings, expected)


def assert_rate(findings, expected):
    if descriptors := expected.get("descriptors_per_iteration"):
        measured = findings[0]["descriptors_per_100_iterations"]
        assert measured == pytest.approx(100 * descriptors, rel=0.05)
        return
    # Some labels count only tensors, and some add the growth of the step's own peak.
    total, tensors, peak = (
        sum(found[f"{part}bytes_per_iteration"] for found in findings)
        for part in ("", "tensor_", "peak_")
    )
    if rate := expected["bytes_per_iteration"]:
        measures = (total, tensors, tensors + peak)
        assert any(0.5 < measured / rate < 2 for measured in measures), (rate, measures)
    else:
        assert (total, tensors, peak) == (0, 0, 0)


def assert_quiet(report):
    assert [found["summary"] for found in report["findings"]] == []
    assert report["judged"]
