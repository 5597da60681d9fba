"""Each program under cases/ gets the right answer, and its healthy twin gets none."""

import functools
import json

import pytest

from harness import record, whyoom, write_script
from judging import FAULTY, HEALTHY, assert_fault_is_named, assert_quiet, expected_of

# With `core`, these make one case of each kind. The others are slow here, and test_recordings.py
# judges their recordings.
OTHER_KINDS = {
    "autocast-decorates-search",
    "buffers-trimmed-in-place",
    "clips-of-any-length",
    "cls-token-view",
    "database-in-memory",
    "function-output-on-ctx",
    "itertools-cycle-batches",
    "module-traced-per-mask",
    "prefetcher-left-behind",
    "profiler-whole-run",
    "shards-left-open",
    "sum-read-at-the-end",
    "uploads-never-awaited",
    "worker-annotation-list",
    "worker-labels-shared-memory",
    "writer-behind-executor",
}
# What the report has to say, besides naming the holder and the line.
EXPLANATIONS = {
    "mlp-loss-sum": [
        "train_loss += loss",
        "graph of every iteration",
        "no tensor bytes",
        ".item()",
    ],
    "mlp-noise-on-ctx": ["train_loss += loss", "ctx.mask", "only make each graph heavy"],
    "gru-unrolled-loss": ["nothing leaks, but", "spans about", "Truncate", "does nothing"],
    "lstm-decode-loop": ["no backward() ever uses", "torch.no_grad()"],
    "oom-traceback-holds": ["frames that failed", "str(error)"],
    "attention-state-on-module": ["`model.hiddens`, which is never reset"],
    "batch-alias-grows": ["more than the last", "lengthens `corpus[*]`"],
    "tdnn-layers-rebuilt": ["nothing grows", "cannot learn"],
    "tdnn-native-leak": ["closes over its own tensor", "gc.collect() cannot free it"],
}


def is_quick(case):
    return case.parent.name == "core" or case.name in OTHER_KINDS


def parameters(cases, quick=is_quick):
    """The tests of one case go to one worker, so that they can share a run."""
    return [
        pytest.param(
            case,
            id=f"{case.parent.name}/{case.name}",
            marks=[pytest.mark.case, pytest.mark.xdist_group(case.name)]
            + ([] if quick(case) else [pytest.mark.slow]),
        )
        for case in cases
    ]


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    return functools.cache(
        lambda program: record(tmp_path_factory.mktemp("case"), program.read_text())
    )


def test_the_quick_cases_are_of_every_kind():
    def kinds(cases):
        return {expected_of(case)["kind"] for case in cases}

    assert kinds(filter(is_quick, FAULTY)) == kinds(FAULTY)


@pytest.mark.parametrize("case", parameters(FAULTY))
def test_the_fault_is_named(run_of, case):
    run = run_of(case / "faulty.py")
    assert run.status == 0, run.err
    assert_fault_is_named(run.report, case)
    for words in EXPLANATIONS.get(case.name, []):
        assert words in run.text


@pytest.mark.parametrize("case", parameters(HEALTHY, lambda case: case.parent.name == "core"))
def test_the_twin_is_quiet(run_of, case):
    run = run_of(case / "fixed.py")
    assert run.status == 0, run.err
    assert_quiet(run.report)


def prints_the_same(patched, unpatched, again):
    """Lines on which two unpatched runs disagree hold timings and the like, and are passed over."""
    patched, unpatched, again = (run.out.splitlines() for run in (patched, unpatched, again))
    rows = zip(patched, unpatched, again, strict=False)
    return len(patched) == len(unpatched) and all(
        new == old or old != other for new, old, other in rows
    )


@pytest.mark.parametrize(
    "case", parameters([case for case in FAULTY if "fix" in expected_of(case)], lambda _: False)
)
def test_a_patch_is_proved_and_works(tmp_path, run_of, record_property, case):
    source = (case / "faulty.py").read_text()
    write_script(tmp_path / "fix", source)
    done = whyoom(tmp_path / "fix", "fix", "--apply", "--json", "fix.json", "train.py")
    fix = json.loads((tmp_path / "fix/fix.json").read_text())["fix"]
    patched = (tmp_path / "fix/train.py").read_text()
    record_property("proved", fix["proved"])
    if not fix["proved"]:
        assert expected_of(case)["fix"] == "advice", done.stderr
        assert patched == source
        assert fix["remaining"] and all(left["advice"] for left in fix["remaining"])
        return
    after = record(tmp_path / "after", patched)
    assert after.status == 0, after.err
    assert_quiet(after.report)
    assert (
        fix["changes_results"]
        or after.out == run_of(case / "faulty.py").out
        or prints_the_same(after, run_of(case / "faulty.py"), record(tmp_path / "again", source))
    ), done.stdout
