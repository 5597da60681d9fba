"""What counts as proof, on the results of runs that are made up here."""

import dataclasses
import os
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from shapes import assert_shape
from whyoom.fix.checksums import take_checksums
from whyoom.fix.comparison import compare
from whyoom.fix.comparison.outcome import Outcome
from whyoom.fix.model import FixData
from whyoom.fix.patch import Patch
from whyoom.fix.proof import Standard, judge
from whyoom.fix.remedies.case import Alters, Change, Doubt
from whyoom.fix.runner import TrialRun
from whyoom.fix.summary import summarize

LOOP = {"file": "/a.py", "function": "f", "line": 1, "last_line": 2, "counts": "iterations"}
PLAIN = Change("a change", [])
WEIGHTS = bytes(range(256)) * 40


@pytest.fixture
def run(tmp_path_factory):
    """A file is its bytes, the members of an archive, or None if it was deleted."""

    def make(files=None, values=(), output=(), gradients=(), status=0, saved_at=0, **facts):
        folder, changes = tmp_path_factory.mktemp("run"), {}
        for number, (name, data) in enumerate((files or {}).items()):
            copy = changes[Path.cwd() / name] = None if data is None else folder / str(number)
            if isinstance(data, dict):
                with zipfile.ZipFile(copy, "w") as archive:
                    for member, content in data.items():
                        archive.writestr(member, content)
            elif copy:
                copy.write_bytes(data)
            if copy:
                os.utime(copy, (0, saved_at + 0.5))
        loops = [LOOP | {"iterations": facts.pop("iterations", 100)}]
        report = {"findings": [], "loop": LOOP, "loops": loops, "peak": {"bytes": 0}}
        report |= {"unwatched": []} | facts
        written = take_checksums(changes, list(range(len(values))))
        series = {"main": list(values)} if values else {}
        return TrialRun(report, status, 1.0, list(output), "", series, Counter(gradients), written)

    return make


def verdict(before, after, again=None, change=PLAIN):
    attempt = judge((change,), Patch(), after, compare(before, after, again, change.alters))
    fix = summarize(Standard(before, 0), [attempt], attempt)
    assert_shape(fix, FixData)
    return attempt, fix


def archive(name, serial, weights=WEIGHTS):
    return {f"{name}/data/0": weights, f"{name}/.data/serialization_id": serial}


@pytest.mark.parametrize(
    ("before", "again", "after", "outcome", "detail"),
    [
        ({"a.pt": archive("x", "1")}, None, {"a.pt": archive("y", "2")}, "same", None),
        (
            {"a.pt": archive("a", "1")},
            None,
            {"a.pt": archive("a", "1", WEIGHTS[::-1])},
            "different",
            "`a.pt` has other contents",
        ),
        (
            {"17/a.pt": b"x", "tmpkq/b.txt": b"y"},
            {"19/a.pt": b"x", "tmpzz/b.txt": b"y"},
            {"18/a.pt": b"x", "tmpuv/b.txt": b"y"},
            "same",
            None,
        ),
        (
            {"a.log": b"at 1\nok\n"},
            {"a.log": b"at 3\nok\n"},
            {"a.log": b"at 2\nok\n"},
            "not-",
            "log",
        ),
        ({"a": b"at 1\n.9\n"}, {"a": b"at 3\n.9\n"}, {"a": b"at 2\n.8\n"}, "different", "contents"),
        (
            {"1.pt": WEIGHTS + b"1"},
            {"3.pt": WEIGHTS + b"3"},
            {"2.pt": b"2"},
            "different",
            "is now 1 ",
        ),
        ({"1.pt": b"1"}, {"3.pt": b"3"}, {}, "different", "`1.pt` is no longer written"),
        ({"now-and-then": b"1"}, {}, {}, "not-comparable", "now-and-then"),
        ({"a": b"old\n" * 99 + b"1\n"}, None, {"a": b"old\n" * 99}, "different", "had 100 lines"),
        ({"loss=1.pt": b"x"}, None, {"loss=2.pt": b"x"}, "different", "gives way to `loss=2.pt`"),
        ({}, None, {"data.csv": None}, "different", "`data.csv` is now deleted"),
    ],
)
def test_files_are_compared_as_far_as_they_repeat(run, before, again, after, outcome, detail):
    trials = run(before), run(after), run(before if again is None else again)
    _, fix = verdict(*trials)
    assert fix["files"]["outcome"].startswith(outcome)
    assert detail in fix["files"]["detail"] if detail else not fix["files"]["detail"]
    if outcome == "different":
        assert fix["changes_results"] and detail in fix["warnings"][0]


def test_a_lost_file_or_dropped_data_rejects_the_patch(run):
    before, smaller = run({"a.pt": WEIGHTS}), run({"a.pt": WEIGHTS[:99]})
    assert "it loses results" in verdict(before, run(), before)[0].fault
    assert (
        "it loses results" in verdict(before, smaller, before, Change("", [], trims=["a"]))[0].fault
    )
    assert verdict(before, smaller, before)[0].proved


def test_runs_that_were_stopped_are_compared_up_to_the_same_point(run):
    def stopped(weights, lines, saved_at, **more):
        files = {"best.pt": weights, "log": b"step\n" * lines + b"st"} | more
        return run(files, values=[1] * 9, status=None, saved_at=saved_at)

    before = stopped(WEIGHTS, 3, 3, c1=b"1", c2=b"2")
    later = compare(before, stopped(WEIGHTS[::-1], 6, 6, c1=b"1"), before, Alters.NOTHING).files
    assert (later.outcome, later.compared) == (Outcome.NOT_COMPARABLE, 2)
    for after in (stopped(WEIGHTS[::-1], 6, 3, c1=b"1"), stopped(WEIGHTS[:99], 6, 6, c1=b"1")):
        assert "best.pt" in verdict(before, after, before)[1]["warnings"][0]


def test_every_tensor_that_got_a_gradient_must_still_get_one(run):
    before, after = (run(values=[1], gradients={"Parameter [4]": number}) for number in (2, 1))
    assert "only 1 of 2 do" in verdict(before, after, before)[0].fault
    truncating = Change("", [], Alters.GRADIENTS, "It learns differently.")
    attempt, fix = verdict(before, after, None, truncating)
    assert attempt.proved and fix["changes_results"] and fix["warnings"] == [truncating.warning]
    assert "none does" in verdict(before, run(values=[1]), None, truncating)[0].fault


def test_other_losses_are_wrong_unless_they_differ_anyway(run):
    before, after = run(values=[1, 2, 3]), run(values=[1, 2.5, 3])
    assert "value 2 was 2 and is now 2.5" in verdict(before, after, before)[0].fault
    attempt, fix = verdict(before, after, run(values=[1, 2.1, 3]))
    assert attempt.proved and not attempt.changes_results
    assert fix["values"] == {"outcome": "not-comparable", "compared": 1, "detail": None}


def test_nothing_compared_is_not_the_same(run):
    died = run(status=1), run(values=[1], output=["done"])
    noisy = [run(values=[number], output=[str(number)]) for number in (1, 2, 3)]
    for trials in (died, (run(), run()), noisy):
        _, fix = verdict(*trials)
        assert "same" not in [fix[key]["outcome"] for key in ("values", "output", "files")]
        assert fix["changes_results"] and "nothing shows" in fix["warnings"][0]


def test_a_doubt_stands_until_both_runs_have_ended(run):
    change = Change("", [], doubt=Doubt("a.py:9 may need it", is_of_graph=True))
    whole, died = run(values=[1]), run(values=[1], status=1)
    _, fix = verdict(died, whole, None, change)
    assert (fix["proved"], fix["doubt"]) == (False, "a.py:9 may need it")
    assert verdict(whole, whole, None, change)[0].proved
    assert verdict(run(status=1), run(), None, change)[0].proved


def test_a_run_that_skips_work_or_was_not_watched_proves_nothing(run):
    before = run(output=["1", "2"])
    standard = Standard(before, 0)
    assert standard.fault(Patch(), run()) is None
    assert "it skips work" in standard.fault(Patch(), run(iterations=31))
    assert "mps: not followed" in standard.fault(Patch(), run(unwatched=["mps: not followed"]))
    assert "it skips work" in verdict(before, run(output=["1"]), before)[0].fault


def test_writes_that_were_not_seen_are_never_proved_silently(run):
    seen = run(values=[1.0])
    assert not verdict(seen, seen)[1]["changes_results"]
    _, fix = verdict(dataclasses.replace(seen, unseen_writes="features.npy"), seen)
    assert fix["changes_results"] and "features.npy" in fix["warnings"][0]
