"""The search of `whyoom fit --largest`, on needs that are given by a formula."""

import random

import pytest

from whyoom.fit.search import Attempt, Measure, Outcome, find_largest
from whyoom.fit.settings import read_allocator, read_workspace

MIB, GIB = 2**20, 2**30
CAPACITY = 16 * GIB


def search(need, works=lambda _: True, host=lambda _: GIB, noise=lambda _: 0):
    """`noise` is what only a run on the GPU's true size shows."""
    runs = []

    def run(n, ample):
        runs.append((n, ample))
        assert len(runs) < 40
        if not works(n):
            return Attempt(n, None)
        size = int(need(n))
        fits = size + (0 if ample else noise(n)) <= CAPACITY
        measure = Measure(size, size - 400 * MIB, size, host(n))
        return Attempt(n, fits, not ample, measure if ample or fits else None)

    return find_largest(run, CAPACITY, 32 * GIB), runs


@pytest.mark.parametrize(
    ("need", "most_runs"),
    [
        pytest.param(lambda n: GIB + n * 10 * GIB, 3, id="one"),
        pytest.param(lambda n: 9 * GIB + n * 1.3 * GIB, 4, id="few"),
        pytest.param(lambda n: GIB + n * 83 * MIB, 5, id="images"),
        pytest.param(lambda n: GIB + n * 0.3 * MIB, 7, id="rows"),
        pytest.param(lambda n: 2 * GIB + n * MIB + n * n * 900, 9, id="square"),
        pytest.param(lambda n: max(14 * GIB + n, 6 * GIB + n * 90 * MIB), 8, id="optimizer-first"),
    ],
)
def test_the_answer_is_confirmed_in_a_handful_of_runs(need, most_runs):
    outcome, runs = search(need)
    n = outcome.fitting
    assert outcome == Outcome("memory", n, n + 1)
    assert need(n) <= CAPACITY < need(n + 1)
    assert {(n, False), (n + 1, False)} <= set(runs)
    assert len(runs) <= most_runs


def test_the_true_size_has_the_last_word_however_it_differs():
    for seed in range(200):
        draw = random.Random(seed)
        base, slope = draw.uniform(0.5, 12) * GIB, 2 ** draw.uniform(17, 30)
        bias = draw.choice([0, 0, -100, 300, 3000]) * MIB

        def noise(n, bias=bias):
            return bias + random.Random(n).randrange(-20 * MIB, 20 * MIB)

        outcome, runs = search(lambda n, a=base, b=slope: a + b * n, noise=noise)
        n = outcome.fitting or 0
        assert (outcome.stopping, (n + 1, False) in runs) == (n + 1, True)
        assert base + slope * (n + 1) + noise(n + 1) > CAPACITY
        assert not n or ((n, False) in runs and base + slope * n + noise(n) <= CAPACITY)


def test_nothing_fits():
    assert search(lambda n: 20 * GIB + n) == (Outcome("none", None, 1), [(2, True), (1, False)])
    assert search(lambda n: 20 * GIB + n, lambda n: n > 1)[0] == Outcome("none", None, 2)
    assert search(lambda _: GIB, lambda _: False)[0] == Outcome("none", None, None)


@pytest.mark.parametrize(("rows", "most_runs"), [(1, 2), (1000, 5)])
def test_a_peak_that_stops_growing_ends_the_search(rows, most_runs):
    outcome, runs = search(lambda n: GIB + min(n, rows) * MIB)
    assert (outcome.end, outcome.stopping) == ("flat", None)
    assert outcome.fitting >= rows
    assert len(runs) <= most_runs


@pytest.mark.parametrize(
    ("works", "expected"),
    [
        pytest.param(lambda n: n <= 100, Outcome("failure", 100, 101), id="at-most"),
        pytest.param(lambda n: n >= 32, Outcome("memory", 185, 186), id="at-least"),
        pytest.param(lambda n: n % 8 == 0, Outcome("memory", 184, 192), id="eights"),
        pytest.param(lambda n: n % 12 == 0, Outcome("memory", 180, 192), id="twelves"),
    ],
)
def test_other_failures_are_not_taken_for_a_full_gpu(works, expected):
    assert search(lambda n: GIB + n * 83 * MIB, works)[0] == expected


def test_no_run_needs_more_ram_than_the_machine_has():
    outcome, runs = search(lambda n: GIB + n, host=lambda n: GIB + n * 100 * MIB)
    assert outcome.end == "host"
    assert 300 < max(n for n, _ in runs) <= 31 * 1024 / 100


def test_settings_are_read_as_pytorch_reads_them():
    allocator = read_allocator(
        {
            "PYTORCH_ALLOC_CONF": "expandable_segments:True",
            "PYTORCH_CUDA_ALLOC_CONF": "roundup_power2_divisions:[4:8, 16:2, >:4], "
            "large_segment_size_mb:64,max_non_split_rounding_mb:100",
        }
    )
    assert allocator == {
        "expandable": False,
        "max_split_size": 0,
        "large_segment_size": 64 * MIB,
        "max_non_split_rounding": 100 * MIB,
        "divisions": [8, 8, 8, 0, 2, *[4] * 11],
    }
    assert read_workspace({"CUBLAS_WORKSPACE_CONFIG": ":4096:2:16:8"}) == 8519680
    assert read_workspace({}) == -1
