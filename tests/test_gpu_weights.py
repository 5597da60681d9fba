"""A recurrent layer whose weights cuDNN has to be given a copy of at every call."""

import pytest

from devices import SM_86, SM_90, each_gpu
from harness import record
from judging import assert_quiet, case_named, expected_of

CASE = case_named("lstm-weights-apart")


def savings(run):
    return {remedy["kind"]: remedy["saves"] for remedy in run.report["peak"]["remedies"]}


@each_gpu(SM_90)
def test_the_copies_are_named_and_the_twin_saves_as_much(tmp_path, gpu):
    expected = expected_of(CASE)
    faulty, fixed = (
        record(tmp_path / name, (CASE / f"{name}.py").read_text(), gpu=gpu)
        for name in ("faulty", "fixed")
    )
    peak = faulty.report["peak"]
    first = peak["remedies"][0]
    assert (first["kind"], first["modules"]) == (expected["remedy"], expected["module"])
    assert first["saves"] == pytest.approx(expected["bytes"], rel=0.05)
    assert first["saves"] == pytest.approx(peak["bytes"] - fixed.report["peak"]["bytes"], rel=0.05)
    assert peak["lines"][0]["line"] == faulty.line("self.core(")
    assert savings(faulty).get("smaller-batch", 0) < first["saves"] / 10
    assert "`Decoder.core`" in faulty.text and "flatten_parameters()" in faulty.text
    assert_quiet(fixed.report)
    assert "flatten" not in fixed.err


@each_gpu(SM_86)
def test_it_is_the_first_remedy_when_memory_runs_out(tmp_path, gpu):
    run = record(tmp_path, (CASE / "faulty.py").read_text(), "--limit", "300MiB", gpu=gpu)
    assert run.report["end"]["how"] == "out-of-memory"
    assert next(iter(savings(run))) == "flatten-parameters"


@each_gpu(SM_86)
def test_the_copies_that_autocast_makes_are_not_blamed_on_the_layout(tmp_path, gpu):
    source = """
        import torch
        layer, frame = torch.nn.GRU(512, 512).cuda(), torch.ones(1, 4, 512, device="cuda")
        with torch.autocast("cuda"):
            outputs = [layer(frame) for _ in range(20)]
    """
    run = record(tmp_path, source, gpu=gpu)
    assert run.report["peak"]["bytes"] > 20 * 6 * 512 * 512 * 2
    assert "flatten-parameters" not in savings(run)
