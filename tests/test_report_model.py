"""The report's types say exactly what the engine and Python write."""

import json
import re
import typing
from pathlib import Path

from harness import run_alone, write_script
from judging import STORE, stored_report
from shapes import assert_shape, mismatches
from whyoom.fix.likely import add_likely_patches
from whyoom.report import model

ENGINE = Path(__file__).parents[1] / "src" / "engine"


def test_every_stored_recording_gives_a_report_of_exactly_these_types():
    reports = [add_likely_patches(stored_report(path.name)) for path in STORE.iterdir()]
    assert len(reports) > 100
    assert sorted(set(mismatches(reports, list[model.ReportData], "reports"))) == []


def test_the_types_have_every_key_and_kind_that_the_engine_can_write():
    """Also those that no stored recording leads to."""
    writers = "".join(path.read_text() for path in [ENGINE / "report.c", *ENGINE.glob("json/*.c")])
    shapes = filter(typing.is_typeddict, vars(model).values())
    keys = {key for shape in shapes for key in shape.__annotations__}
    assert set(re.findall(r'(?<!event)\(\s*out, "(\w+)"', writers)) - keys == set()

    kinds = re.findall(r'KIND\(\w+, "([\w-]+)"', (ENGINE / "finding.h").read_text())
    assert set(kinds) == {*typing.get_args(model.FindingKind), *typing.get_args(model.NoteKind)}
    gaps = re.findall(r'(?:\]|\.kind) = "([\w-]+)"', (ENGINE / "json/gaps.c").read_text())
    assert {*gaps, "unknown"} == set(typing.get_args(model.GapKind))


def test_a_key_too_many_or_too_few_and_a_wrong_value_are_noticed():
    end = {"how": "melted", "status": True, "signal": None, "why": 1}
    found = sorted(mismatches(end, model.End, "end"))
    assert [text.split()[0] for text in found] == ["end", "end.how", "end.status", "end.why"]


def test_a_report_with_an_inventory_from_inside_a_process(tmp_path):
    write_script(
        tmp_path,
        """
        import json
        import torch
        from whyoom import _probe
        from whyoom.inject.in_process import probe_on
        from whyoom.report.in_memory import report_on

        with probe_on():
            kept = [torch.ones(1 << 16)]
            recording = _probe.inventory({"also": kept[0]}, {}, {})
        print(json.dumps(report_on([recording])))
        """,
    )
    done = run_alone(tmp_path)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert any(entry["keepers"] for entry in report["processes"][0]["inventory"]["entries"])
    assert_shape(report, model.ReportData)
