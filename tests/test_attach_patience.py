"""When `whyoom attach` has seen enough."""

import itertools

import pytest

from whyoom.attach.watching import Patience


def seconds_watched(pace, cpu=1.0, found_at=None, rose_at=None):
    """`pace` is the loop's iterations in a second."""
    patience = Patience()
    for seconds in itertools.count():
        iterations = int(pace * seconds)
        has_risen, is_found = (at is not None and seconds >= at for at in (rose_at, found_at))
        report = {
            "findings": [{"lasting": True}] * is_found,
            "loop": {"iterations": iterations} if iterations else None,
            "loops": [],
            "judged": iterations >= 8,
            "processes": [{"censuses": 1 + has_risen, "inventory": {"complete": True}}],
        }
        if patience.is_enough(report, seconds, cpu * seconds):
            return seconds


@pytest.mark.parametrize(
    ("job", "seconds"),
    [
        ({"pace": 1000}, 10),
        ({"pace": 10}, 30),
        ({"pace": 1}, 120),
        ({"pace": 1 / 64}, 30 * 64),
        ({"pace": 1000, "rose_at": 9}, 18),
        ({"pace": 1000, "found_at": 3}, 5),
        ({"pace": 1, "found_at": 20}, 28),
        ({"pace": 0, "cpu": 0.01}, 30),
        ({"pace": 0}, 600),
    ],
)
def test_how_long_it_watches(job, seconds):
    assert seconds_watched(**job) == seconds
