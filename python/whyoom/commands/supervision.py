"""What `whyoom run` says about a job: once while it runs, and at its end."""

import argparse
import contextlib
import sys
import time
from pathlib import Path

from whyoom.commands.outputs import write_outputs
from whyoom.commands.statuses import NOT_JUDGED, status_of
from whyoom.errors import WhyoomError
from whyoom.fix.likely import add_likely_patches
from whyoom.launch.metadata import Launch
from whyoom.launch.run_dir import last_change
from whyoom.render.terminal import (
    print_budget,
    print_cannot_tell,
    print_growth_so_far,
    print_report,
)
from whyoom.render.text import print_error
from whyoom.report.allowlist import is_growth
from whyoom.report.budget import Outcome, judge_peak
from whyoom.report.load import Report, read_report

# It looks at a running job no more often than takes this share of the time.
_DUTY = 0.01


def _growth(report: Report) -> Outcome:
    if any(map(is_growth, report["findings"])):
        return "over"
    return "unknown" if report["unwatched"] else "within"


class Supervisor:
    def __init__(self, folder: Path, arguments: argparse.Namespace) -> None:
        self._folder = folder
        self._arguments = arguments
        self._seen = 0.0
        self._next_look = 0.0

    def _read(self, own: Launch) -> Report:
        return read_report(self._folder, own, self._arguments.allow_growth)

    def warn_early(self, own: Launch) -> None:
        """Says once, while the job runs, what has been growing."""
        start = time.monotonic()
        if start < self._next_look or (changed := last_change(self._folder)) == self._seen:
            return
        self._seen = changed
        with contextlib.suppress(WhyoomError, OSError):
            findings = self._read(own)["findings"]
            self._next_look = start + (time.monotonic() - start) / _DUTY
            if lasting := [finding for finding in findings if finding["lasting"]]:
                self._next_look = float("inf")
                print_growth_so_far(lasting[0], sys.stderr)

    def conclude(self, own: Launch) -> int:
        """Gives the report, and returns the status of the checks that were asked for.

        The program has run, so a failure here is printed and not raised: the status is its own.
        """
        arguments, status = self._arguments, NOT_JUDGED
        try:
            report = add_likely_patches(self._read(own))
            growth = _growth(report) if arguments.fail_on_growth else "within"
            peak = judge_peak(report, arguments.fail_on_peak) if arguments.fail_on_peak else None
            status = status_of([growth, peak.outcome if peak else "within"])
            try:
                write_outputs(arguments, report)
            finally:
                print_report(report, sys.stderr)
                # A program that failed may not have come to its peak.
                if peak and (peak.outcome == "over" or not own.status):
                    print_budget(report, peak, sys.stderr)
                if growth == "unknown":
                    print_cannot_tell(sys.stderr)
        except WhyoomError as error:
            print_error(error)
        return status
