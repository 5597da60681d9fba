"""Each program under cases/ gets the right answer, and its healthy twin gets none."""

import json
import re

import pytest

from harness import CASES, record

# What the report has to say, besides naming the holder and the line.
EXPLANATIONS = {
    "mlp-loss-sum": ["train_loss += loss", "graph of every step", "no tensor bytes", ".item()"],
    "mlp-noise-on-ctx": ["train_loss += loss", "ctx.mask", "only make each graph heavy"],
    "gru-unrolled-loss": ["nothing leaks between steps", "spans about", "Truncate", "does nothing"],
    "lstm-decode-loop": ["no backward() ever uses", "torch.no_grad()"],
    "oom-traceback-holds": ["failed steps' frames", "str(error)"],
    "attention-state-on-module": ["`model.hiddens`, which is never reset"],
    "batch-alias-grows": ["more than the last", "lengthens `corpus[*]`"],
    "tdnn-layers-rebuilt": ["nothing grows", "cannot learn"],
    "tdnn-native-leak": ["closes over its own tensor", "gc.collect() cannot free it"],
}


def cases(pattern):
    return [pytest.param(path, id=path.parent.name) for path in sorted(CASES.glob(pattern))]


def check_faulty(folder, program, **options):
    expected = json.loads(program.with_name("expect.json").read_text())
    run = record(folder, program.read_text(), **options)
    assert run.status == 0, run.err
    faults = [expected, *filter(None, [expected.get("also")])]
    assert len(run.findings) == len(faults), run.err
    for fault in faults:
        (finding,) = [found for found in run.findings if found["blame"]["line"] in fault["lines"]]
        names = re.findall(r"\w+", finding["holder"] or "")
        assert not fault["holder"] or set(names) & set(fault["holder"]), run.err
    return run, expected


@pytest.mark.parametrize("program", cases("*/*/faulty.py"))
def test_the_fault_is_named(tmp_path, program):
    run, expected = check_faulty(tmp_path, program)
    if rate := expected["bytes_per_iteration"]:
        # Some labels count only tensors, and some add the growth of the step's own peak.
        total, tensors, peak = (
            sum(found[f"{part}bytes_per_iteration"] for found in run.findings)
            for part in ("", "tensor_", "peak_")
        )
        assert any(0.5 < measured / rate < 2 for measured in (total, tensors, tensors + peak))
    for words in EXPLANATIONS.get(program.parent.name, []):
        assert words in run.text


@pytest.mark.parametrize("program", cases("*/*/fixed.py"))
def test_the_twin_is_quiet(tmp_path, program):
    run = record(tmp_path, program.read_text())
    assert (run.status, run.findings) == (0, []), run.err
    assert run.report["judged"]
