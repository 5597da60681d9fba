"""`@pytest.mark.no_memory_growth`. Tests without the marker are not touched."""

import warnings
from collections.abc import Callable, Iterable

import pytest

_MARKER = "no_memory_growth"


class UnwatchedMemoryWarning(UserWarning):
    """A marked test passed, but some of its memory was not followed or not judged."""


def pytest_configure(config: "pytest.Config") -> None:
    config.addinivalue_line(
        "markers",
        f"{_MARKER}(allow=()): fail if whyoom finds that memory grows in one of the test's loops",
    )


def _watched(run: Callable[[], None], marker: "pytest.Mark") -> Callable[[], None]:
    def runtest() -> None:
        __tracebackhide__ = True
        from whyoom.api.watching import watch

        if marker.args or set(marker.kwargs) - {"allow"}:
            pytest.fail(f"{_MARKER} takes only allow=[NAME or FILE:LINE, ...]", pytrace=False)
        with watch(**marker.kwargs) as watching:
            run()
        report = watching.report
        if report.grows:
            pytest.fail(str(report), pytrace=False)
        if not report.judged:
            hint = f"{_MARKER} needs a loop in the test: make it go round 30 times or more."
            pytest.fail(f"{report}\n{hint}", pytrace=False)
        if report.unwatched:
            spots = "; ".join(report.unwatched)
            text = f"{_MARKER} cannot tell whether memory grows. Not watched: {spots}"
            warnings.warn(UnwatchedMemoryWarning(text), stacklevel=1)

    return runtest


def pytest_collection_modifyitems(items: Iterable["pytest.Item"]) -> None:
    for item in items:
        if marker := item.get_closest_marker(_MARKER):
            item.runtest = _watched(item.runtest, marker)  # type: ignore[method-assign]
