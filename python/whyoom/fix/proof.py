"""What a patched run has to show, against the unpatched one."""

import signal
from dataclasses import dataclass

from whyoom.fix.comparison import Results
from whyoom.fix.comparison.outcome import Outcome
from whyoom.fix.patch import Patch
from whyoom.fix.remedies.case import Alters, Change
from whyoom.fix.runner import TrialRun
from whyoom.report.model import FindingData, Loop, ReportData
from whyoom.thresholds import (
    PROOF_BEYOND_FAILURE,
    PROOF_ITERATION_SHARE,
    PROOF_SLACK_SECONDS,
    PROOF_SLOWDOWN,
)


@dataclass(frozen=True)
class Attempt:
    changes: tuple[Change, ...]
    patch: Patch
    trial: TrialRun
    # Why the patch is wrong, whatever it does for memory.
    fault: str | None
    results: Results | None = None
    # Why it may be wrong for code that the runs did not reach.
    doubt: str | None = None

    @property
    def findings(self) -> list[FindingData]:
        return self.trial.report["findings"]

    @property
    def ends_growth(self) -> bool:
        return not self.fault and not self.findings

    @property
    def proved(self) -> bool:
        return self.ends_growth and not self.doubt

    @property
    def alters(self) -> Alters:
        return max(change.alters for change in self.changes)

    @property
    def changes_results(self) -> bool:
        if not self.results:
            return False
        outcomes = self.results.outcomes
        # A run that was cut short may not have reached the place where it shows.
        unsure = not self.results.are_whole or Outcome.NOT_COMPARABLE in outcomes
        return (
            Outcome.DIFFERENT in outcomes
            or not self.results.were_compared
            or bool(self.results.unseen_writes)
            or self.alters is Alters.GRADIENTS
            or (self.alters is not Alters.NOTHING and unsure)
        )


def iterations(report: ReportData, loop: Loop, patch: Patch) -> int:
    """How often the run went through a loop of the unpatched program."""
    first, last = (
        patch.moved_line(loop["file"], line) for line in (loop["line"], loop["last_line"])
    )
    rows = [
        row
        for row in report["loops"]
        if (row["file"], row["function"]) == (loop["file"], loop["function"])
        and (row["counts"] == "iterations") == (loop["counts"] == "iterations")
        and (loop["counts"] != "iterations" or first <= row["line"] <= max(first, last))
    ]
    head = min((row["line"] for row in rows), default=0)
    return sum(row["iterations"] for row in rows if row["line"] == head)


class Standard:
    """The unpatched run, as the measure of the patched ones."""

    def __init__(self, before: TrialRun, patience: float) -> None:
        self.before = before
        self._patience = patience
        loops = [finding["loop"] for finding in before.report["findings"]]
        self.loops = [loop for loop in [*loops, before.report["loop"]] if loop]

    def _shortfall(self, report: ReportData, patch: Patch, share: float) -> tuple[int, int] | None:
        for loop in self.loops:
            made, wanted = (
                iterations(report, loop, patch),
                iterations(self.before.report, loop, Patch()),
            )
            if made < share * wanted:
                return made, wanted
        return None

    def _has_caught_up(self, report: ReportData, patch: Patch) -> bool:
        share = PROOF_BEYOND_FAILURE if self.before.status else 1
        return not self.before.is_whole and not self._shortfall(report, patch, share)

    def is_enough(self, patch: Patch, report: ReportData, seconds: float) -> bool:
        if (
            seconds
            > PROOF_SLOWDOWN * max(self.before.seconds, self._patience) + PROOF_SLACK_SECONDS
        ):
            return True
        return seconds >= self._patience and self._has_caught_up(report, patch)

    def fault(self, patch: Patch, after: TrialRun) -> str | None:
        """What is wrong with a run, whatever its results."""
        if after.status is None and not self._has_caught_up(after.report, patch):
            return f"the program had not got as far after {after.seconds:.0f} s"
        if after.status and after.status < 0:
            return f"the program died of {signal.strsignal(-after.status)}"
        if after.status:
            return f"the program failed: {after.last_error or f'status {after.status}':.200}"
        if short := self._shortfall(after.report, patch, PROOF_ITERATION_SHARE):
            return f"it skips work: the loop made {short[0]:,} iterations and not {short[1]:,}"
        if unwatched := after.report["unwatched"]:
            return f"the run could not be judged: {unwatched[0]}"
        return None


def _fault_of_results(changes: tuple[Change, ...], results: Results) -> str | None:
    alters = max(change.alters for change in changes)
    if results.gradients.is_lost:
        return f"it stops training: {results.gradients.detail}"
    if results.values.outcome is Outcome.DIFFERENT and alters < Alters.TRAINING:
        return f"it changes what backward() is called on: {results.values.detail}"
    if alters is not Alters.NOTHING:
        return None
    if results.output.is_lost:
        return f"it skips work: {results.output.detail}"
    # Cutting a graph or copying a view changes how a value is saved, but not the value.
    drops_data = any(change.drops or change.trims for change in changes)
    if results.files.is_lost or (drops_data and results.files.outcome is Outcome.DIFFERENT):
        return f"it loses results: {results.files.detail}"
    return None


def judge(changes: tuple[Change, ...], patch: Patch, after: TrialRun, results: Results) -> Attempt:
    needs_no_graph = after.is_whole and not after.values
    doubts = [
        change.doubt.reason
        for change in changes
        if change.doubt and not (change.doubt.is_of_graph and needs_no_graph)
    ]
    doubt = doubts[0] if doubts and not results.are_whole else None
    return Attempt(changes, patch, after, _fault_of_results(changes, results), results, doubt)
