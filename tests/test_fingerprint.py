"""A finding's fingerprint names its cause, and nothing else about the run."""

import re

import pytest

import whyoom
from harness import record
from judging import FAULTY, stored_report
from shapes import assert_shape
from whyoom.report.fingerprint import fingerprint
from whyoom.report.model import ReportData

BEFORE = """
    import torch

    model, kept, other = torch.nn.Linear(64, 64), [], []
    for _ in range(200):
        y = model(torch.randn(64, 64))
        kept.append(y.detach() * 2)
        other.append(y.detach() * 3)
        y.sum().backward()
"""
AFTER = """
    import torch

    # A wider model.
    WIDTH = 96
    model, kept, other = torch.nn.Linear(WIDTH, WIDTH), [], []
    if WIDTH:
        for _ in range(150):
            y = model(torch.randn(128, WIDTH))
            other.append( y.detach()*3 )  # for the plot

            kept.append(y.detach() * 2)
            y.sum().backward()
"""


def test_it_survives_moved_lines_another_folder_and_other_sizes(tmp_path):
    runs = record(tmp_path / "one", BEFORE), record(tmp_path / "año 2" / "copy", AFTER)
    before, after = ({found["holder"]: found for found in run.findings} for run in runs)
    assert before.keys() == after.keys() == {"kept[*]", "other[*]"}
    for name, old in before.items():
        new = after[name]
        assert old["blame"]["line"] != new["blame"]["line"]
        assert 2 * old["bytes_per_iteration"] < new["bytes_per_iteration"]
        assert old["fingerprint"] == new["fingerprint"]
    assert before["kept[*]"]["fingerprint"] != before["other[*]"]["fingerprint"]
    assert_shape(runs[0].report, ReportData)


def altered(file="/job/train.py", path='self.logs["rank0"][3].0', **changes):
    report = stored_report("mlp-loss-sum.faulty")
    (finding,) = report["findings"]
    report |= {"directory": changes.pop("directory", "/job"), "cells": {"/k/1.py": "In[1]"}}
    finding["holders"][0]["path"] = path
    finding["kind"] = changes.pop("kind", finding["kind"])
    finding["blame"] |= {"file": file, "function": "f", "source": "log('# a b', x)"} | changes
    return fingerprint(finding, report)


@pytest.mark.parametrize(
    "changes",
    [
        {"path": 'self.logs["rank7"][12].5'},
        {"file": "/ci/build/train.py", "directory": "/ci/build"},
        {"directory": None},
        {"source": "\tlog( '# a b',x )  # it's kept\r"},
    ],
    ids=str,
)
def test_what_does_not_change_it(changes):
    assert altered(**changes) == altered()


def test_what_does():
    ways = [
        {},
        {"kind": "values-kept"},
        {"path": 'self.logs["loss"][3].0'},
        {"path": 'self.logs2["rank0"][3].0'},
        {"file": "/job/other/train.py"},
        {"file": "/k/1.py"},
        {"function": "g"},
        {"source": "log('# a c', x)"},
        {"source": "log('# a b', y)"},
    ]
    assert len({altered(**way) for way in ways}) == len(ways)


def test_a_library_is_known_by_its_package():
    files = "/a/lib/python3.10/site-packages/p/m.py", "/usr/lib/python3/dist-packages/p/m.py"
    assert altered(files[0]) == altered(files[1]) != altered(files[1].replace("/p/", "/q/"))


def test_every_finding_and_note_has_its_own():
    for case in FAULTY:
        report = stored_report(f"{case.name}.faulty")
        found = [each["fingerprint"] for each in report["findings"] + report["notes"]]
        assert len(set(found)) == len(found), case.name
        assert all(re.fullmatch("[0-9a-f]{12}", each) for each in found)


def test_the_public_finding_has_it_and_is_still_made_and_matched_as_before():
    report = stored_report("mlp-loss-sum.faulty")
    (finding,) = whyoom.Report(report).findings
    assert finding.fingerprint == report["findings"][0]["fingerprint"]
    names = whyoom.Finding.__match_args__
    assert len(names) == 7
    assert whyoom.Finding(*(getattr(finding, name) for name in names)) == finding
