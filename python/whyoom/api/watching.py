"""`whyoom.watch()` and `whyoom.holders()`."""

import sys
from collections.abc import Iterable
from types import TracebackType

from whyoom import _probe
from whyoom.api.results import Holder, Report
from whyoom.errors import WhyoomError
from whyoom.fix.likely import add_likely_patches
from whyoom.inject.in_process import Session, is_recording, probe_on
from whyoom.report.in_memory import inventory_in, report_on
from whyoom.report.messages.inventory import root_name
from whyoom.report.model import FindingData, ReportData


def _is_out_of_memory(error: BaseException | None) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    words = "".join(word for word in getattr(error, "args", ())[:1] if isinstance(word, str))
    signs = ("CPUAllocator", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return bool(names & {"MemoryError", "OutOfMemoryError"}) or any(s in words for s in signs)


def _progress(finding: FindingData) -> object:
    """Stays the same for as long as the finding's loop, or its error, does not come again."""
    return finding["error"]["count"] if "error" in finding else finding["loop"]


def _keep_only_news(report: ReportData, before: ReportData) -> None:
    old = [_progress(finding) for finding in before["findings"] + before["notes"]]
    for findings in report["findings"], report["notes"]:
        findings[:] = [finding for finding in findings if _progress(finding) not in old]


class Watch:
    """Records the code in its `with` block. Made by `watch()`."""

    def __init__(self, allow: Iterable[str] = ()) -> None:
        self._allowed = [allow] if isinstance(allow, str) else list(allow)
        self._session: Session | None = None
        self._before: ReportData | None = None
        self._report: Report | None = None

    def __enter__(self) -> "Watch":
        if self._session or self._before:
            raise WhyoomError("this watch is already open; call whyoom.watch() for another")
        self._report = None
        if is_recording():
            self._before = report_on([_probe.recording()])
        else:
            self._session = Session()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        session, before = self._session, self._before
        self._session = self._before = None
        if session:
            report = report_on(session.stop(_is_out_of_memory(error)), self._allowed)
            self._report = Report(add_likely_patches(report))
        elif before and (recording := _probe.recording()):
            report = report_on([recording], self._allowed)
            _keep_only_news(report, before)
            self._report = Report(add_likely_patches(report))

    @property
    def report(self) -> Report:
        if self._report is None:
            raise WhyoomError(
                "there is no report until the `with` block has been recorded and left"
            )
        return self._report


def watch(*, allow: Iterable[str] = ()) -> Watch:
    """Record a block of code: `with whyoom.watch() as w: ...`, and then `print(w.report)`.

    `allow` lists growth that is meant, each as `FILE:LINE` or by its holder's name.
    """
    return Watch(allow)


def holders(tensor: object) -> list[Holder]:
    """The paths that keep a tensor's memory alive, through views and autograd's graph too."""
    if "torch" not in sys.modules or not isinstance(tensor, sys.modules["torch"].Tensor):
        raise TypeError(f"whyoom.holders() takes a tensor, not {type(tensor).__name__}")
    with probe_on():
        # The probe leaves out the variables of the frame that calls it.
        recording = _probe.holders(tensor)
    retainers = inventory_in(report_on([recording]))["keepers"]
    retainers.sort(key=lambda retainer: (retainer["in_library"], retainer["root"] != "variable"))
    return [
        Holder(root_name(retainer), None if retainer["scope"] == "<module>" else retainer["scope"])
        for retainer in retainers
    ]
