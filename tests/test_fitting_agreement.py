"""What counts as the same results, on runs that are made up here."""

import random
import struct
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from whyoom.fix.checksums import take_checksums
from whyoom.fix.fitting.agreement import Verdict, agree
from whyoom.fix.runner import TrialRun, Update

SAME, UNCHECKED, DRIFTS, DIFFERENT = Verdict


def run(losses=(), output=(), files=None, simulated=None, buffers=0):
    updates = {"main": [Update(0, loss, 1, buffers) for loss in losses]} if losses else {}
    report = {"simulated": simulated}
    return TrialRun(report, 0, 1, list(output), "", {}, Counter(), files or {}, None, updates)


def verdict(before, after, again=None, is_half=False):
    return agree(before, after, again, is_half).verdict


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        ([1.00001, 1.0001, 1.0005, 1], SAME),
        ([1.001, 1, 1, 1], DIFFERENT),
        ([1, 1, 1, 1.05], DIFFERENT),
        ([1.00001, 1.0003, 1.005, 1.1], DRIFTS),
        ([1, 1, 1], DIFFERENT),
        ([1, 1, float("nan"), 1], DIFFERENT),
    ],
)
def test_rounding_grows_bit_by_bit_and_a_fault_jumps(losses, expected):
    assert verdict(run([1, 1, 1, 1]), run(losses)) is expected


def test_half_precision_rounds_more():
    assert verdict(run([1]), run([1.01]), is_half=True) is SAME
    assert verdict(run([1]), run([1.03]), is_half=True) is DIFFERENT


def test_batch_norm_statistics_count_although_nothing_prints_them():
    assert verdict(run([1], buffers=5), run([1], buffers=5.1)) is DIFFERENT


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("loss 2.30001 in 0.5 s, peak: 10", SAME),
        ("loss 2.30000 in 0.9 s, peak: 4", SAME),
        ("loss 2.30100 in 0.5 s, peak: 10", DRIFTS),
        ("loss 2.50000 in 0.5 s, peak: 10", DIFFERENT),
        ("loss nan in 0.5 s, peak: 10", DIFFERENT),
    ],
)
def test_printed_numbers_count_and_times_and_memory_do_not(line, expected):
    before = run(output=["loss 2.30000 in 0.5 s, peak: 10"])
    assert verdict(before, run(output=[line])) is expected


def test_what_two_originals_disagree_on_is_passed_over_and_proves_nothing():
    assert verdict(run([1, 2]), run([1, 4]), run([1, 3])) is SAME
    assert verdict(run([1]), run([3]), run([2])) is UNCHECKED
    before, after, again = (run(output=[f"accuracy {n}"]) for n in (1, 3, 2))
    assert verdict(before, after, again) is UNCHECKED
    before, after, again = (run(output=[f"id {n} loss {x}"]) for n, x in [(1, 1), (3, 9), (2, 1)])
    assert verdict(before, after, again) is DIFFERENT


def test_nothing_to_compare_is_not_the_same():
    assert verdict(run(output=["done"]), run(output=["done"])) is UNCHECKED
    assert verdict(*[run([0.0, 0.0], simulated={"gpu": "T4"})] * 2) is UNCHECKED


@pytest.mark.parametrize(
    ("code", "altered", "expected"),
    [
        ("f", lambda x: x * (1 + 1e-6), SAME),
        ("d", lambda x: x * (1 + 1e-9), SAME),
        ("f", lambda x: x * 1.01, DIFFERENT),
        ("q", lambda x: x + 1, DIFFERENT),
    ],
)
def test_a_saved_file_may_differ_by_rounding_alone(tmp_path, code, altered, expected):
    generator = random.Random(0)
    numbers = [
        generator.randrange(10) if code == "q" else generator.gauss(0, 1) for _ in range(999)
    ]

    def saving(name, values):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("model/data/0", struct.pack(f"<999{code}", *values))
        return run(files=take_checksums({Path.cwd() / "model.pt": tmp_path / name}, []))

    assert verdict(saving("old", numbers), saving("new", map(altered, numbers))) is expected
