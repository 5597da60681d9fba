"""A job that is still running: following its report, and asking it for a fresh heap snapshot."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.launch.metadata import read_launches
from whyoom.launch.run_dir import last_change
from whyoom.report.load import read_report
from whyoom.report.model import Process, ReportData

_REQUEST = "now"  # src/probe/inquiry/summons.c looks for it
_POLL_SECONDS = 0.25
_PATIENCE_SECONDS = 30
# Once one process has answered, another that is silent for this long is in no loop.
_STRAGGLER_SECONDS = 5


def _is_running(folder: Path) -> bool:
    return any(launch.is_running(folder) for launch in read_launches(folder))


def follow(folder: Path, allowed: Sequence[str]) -> Iterator[ReportData]:
    """The report each time that it may have changed, until the job ends."""
    seen = None
    while _is_running(folder):
        if (changed := last_change(folder)) != seen:
            seen = changed
            yield read_report(folder, allowed=allowed)
        # Also gives the launcher time to note how the job ended.
        time.sleep(_POLL_SECONDS)
    if seen is not None:
        time.sleep(_POLL_SECONDS)


def _identity(process: Process) -> tuple[object, ...]:
    inventory = process["inventory"]
    return process["host"], process["pid"], inventory and inventory["ms"]


def _await_answers(folder: Path, allowed: Sequence[str], old: list[Process]) -> ReportData:
    known = {_identity(process) for process in old}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        time.sleep(_POLL_SECONDS)
        report = read_report(folder, allowed=allowed)
        processes = report["processes"]
        for process in processes:
            if _identity(process) in known:
                process["inventory"] = None
        awaited = [p for p in processes if p["devices"] and not (p["finished"] or p["worker"])]
        if any(process["inventory"] for process in processes):
            deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
            if all(process["inventory"] for process in awaited):
                return report
        if time.monotonic() > deadline or report["end"]["how"] != "running":
            return report


def _is_request(path: Path) -> bool:
    """As opposed to a file of the user's with that name. Ours holds a time in nanoseconds."""
    is_small = path.is_file() and not path.is_symlink() and path.stat().st_size < 32
    return is_small and bool(re.fullmatch(rb"\d{19}", path.read_bytes()))


def fresh_report(folder: Path, allowed: Sequence[str]) -> ReportData:
    """Only the processes that answered have an inventory in it."""
    before = read_report(folder, allowed=allowed)
    if before["end"]["how"] != "running":
        raise WhyoomError(f"no job is running in {folder}; leave out --now for its last report")
    request = folder / _REQUEST
    try:
        if os.path.lexists(request) and not _is_request(request):
            raise WhyoomError(f"--now asks the job through {request}; move that file away first")
        request.write_text(str(time.time_ns()))
    except OSError as error:
        raise WhyoomError(f"cannot ask the job, through {request}: {error.strerror}") from error
    try:
        return _await_answers(folder, allowed, before["processes"])
    finally:
        with contextlib.suppress(OSError):
            if _is_request(request):
                request.unlink()
