"""The markers `no_memory_growth` and `peak_memory`. Tests without them are not touched."""

import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from whyoom.api.results import Report

_GROWTH = "no_memory_growth"
_PEAK = "peak_memory"


class UnwatchedMemoryWarning(UserWarning):
    """A marked test passed, but some of its memory was not followed or not judged."""


def pytest_configure(config: "pytest.Config") -> None:
    for line in (
        f"{_GROWTH}(allow=()): fail if whyoom finds that memory grows in one of the test's loops",
        f'{_PEAK}("2GiB"): fail if PyTorch\'s tensors take more than that at any point of the test',
    ):
        config.addinivalue_line("markers", line)


def _budget(marker: "pytest.Mark") -> int:
    from whyoom.errors import WhyoomError
    from whyoom.sizes import parse_size

    if marker.kwargs or len(marker.args) != 1:
        pytest.fail(f'{_PEAK} takes one size, as in {_PEAK}("2GiB")', pytrace=False)
    try:
        return parse_size(str(marker.args[0]))
    except WhyoomError as error:
        problem = f"{_PEAK}: {error}"
    pytest.fail(problem, pytrace=False)


def _earlier_peak() -> tuple[int, str] | None:
    """Under `whyoom run`, a test shares the recording of those before it."""
    from whyoom.api.watching import watch
    from whyoom.inject.in_process import is_recording
    from whyoom.report.budget import highest_peak

    if not is_recording():
        return None
    with watch() as nothing:
        pass
    return highest_peak(nothing.report.data)


def _check_peak(report: "Report", budget: int, earlier: tuple[int, str] | None) -> None:
    from whyoom.report.budget import highest_peak, judge_peak

    judgement = judge_peak(report.data, budget)
    if judgement.outcome == "unknown":
        warnings.warn(UnwatchedMemoryWarning(f"{_PEAK} {judgement.sentence}"), stacklevel=1)
    elif judgement.outcome == "over" and highest_peak(report.data) == earlier:
        text = (
            f"{_PEAK} cannot tell: the process had peaked over the budget before this test. "
            "Under `whyoom run`, put smaller budgets first, or run this test alone."
        )
        warnings.warn(UnwatchedMemoryWarning(text), stacklevel=1)
    elif judgement.outcome == "over":
        from whyoom.render.terminal import budget_text

        pytest.fail(budget_text(report.data, judgement), pytrace=False)


def _check_growth(report: "Report") -> None:
    if report.grows:
        pytest.fail(str(report), pytrace=False)
    if not report.judged:
        hint = f"{_GROWTH} needs a loop in the test: make it go round 30 times or more."
        pytest.fail(f"{report}\n{hint}", pytrace=False)
    if report.unwatched:
        spots = "; ".join(report.unwatched)
        text = f"{_GROWTH} cannot tell whether memory grows. Not watched: {spots}"
        warnings.warn(UnwatchedMemoryWarning(text), stacklevel=1)


def _watched(
    run: Callable[[], None], growth: "pytest.Mark | None", peak: "pytest.Mark | None"
) -> Callable[[], None]:
    def runtest() -> None:
        __tracebackhide__ = True
        from whyoom.api.watching import watch

        if growth and (growth.args or set(growth.kwargs) - {"allow"}):
            pytest.fail(f"{_GROWTH} takes only allow=[NAME or FILE:LINE, ...]", pytrace=False)
        budget, earlier = (_budget(peak), _earlier_peak()) if peak else (None, None)
        with watch(**(growth.kwargs if growth else {})) as watching:
            run()
        if growth:
            _check_growth(watching.report)
        if budget:
            _check_peak(watching.report, budget, earlier)

    return runtest


def pytest_collection_modifyitems(items: Iterable["pytest.Item"]) -> None:
    for item in items:
        growth, peak = item.get_closest_marker(_GROWTH), item.get_closest_marker(_PEAK)
        if growth or peak:
            item.runtest = _watched(item.runtest, growth, peak)  # type: ignore[method-assign]
