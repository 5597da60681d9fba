"""What a patched run has to show, against the unpatched one."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

from whyoom.fix.comparison import Comparison, Outcome, compare
from whyoom.fix.patch import Patch
from whyoom.fix.remedies.case import Alters, Change
from whyoom.fix.trial import Trial
from whyoom.reports import Report
from whyoom.words.phrases import Json

# The probe misses a pass or two as it finds a loop.
_SHARE_OF_PASSES = 0.9
# A run that failed has to be outlived by this factor.
_BEYOND_FAILURE = 2
_SLOWDOWN = 5
_SLACK_SECONDS = 120


@dataclass(frozen=True)
class Attempt:
    changes: tuple[Change, ...]
    patch: Patch
    trial: Trial
    # Why the patch is wrong, whatever it does for memory.
    fault: str | None
    values: Comparison | None = None
    output: Comparison | None = None

    @property
    def findings(self) -> list[Json]:
        findings: list[Json] = self.trial.report["findings"]
        return findings

    @property
    def proved(self) -> bool:
        return not self.fault and not self.findings

    @property
    def alters(self) -> Alters:
        return max(change.alters for change in self.changes)

    @property
    def changes_results(self) -> bool:
        outcomes = {each.outcome for each in (self.values, self.output) if each}
        # A run that was cut short may not have reached the place where it shows.
        unsure = not self.trial.is_whole or Outcome.NOT_COMPARABLE in outcomes
        return (
            Outcome.DIFFERENT in outcomes
            or self.alters is Alters.GRADIENTS
            or (self.alters is not Alters.NOTHING and unsure)
        )


def passes(report: Report, loop: Json, patch: Patch) -> int:
    """How often the run went through a loop of the unpatched program."""
    first, last = (patch.moved_line(loop["file"], loop[key]) for key in ("line", "last_line"))
    rows = [
        row
        for row in report["loops"]
        if (row["file"], row["function"]) == (loop["file"], loop["function"])
        and first <= row["line"] <= max(first, last)
    ]
    head = min((row["line"] for row in rows), default=0)
    return sum(row["iterations"] for row in rows if row["line"] == head)


class Standard:
    """The unpatched run, as the measure of the patched ones."""

    def __init__(self, before: Trial, patience: float) -> None:
        self.before = before
        self._patience = patience
        loops = [finding["loop"] for finding in before.report["findings"]]
        self.loops = [loop for loop in [*loops, before.report["loop"]] if loop]

    def _shortfall(self, report: Report, patch: Patch, share: float) -> tuple[int, int] | None:
        for loop in self.loops:
            made, wanted = passes(report, loop, patch), passes(self.before.report, loop, Patch())
            if made < share * wanted:
                return made, wanted
        return None

    def _has_caught_up(self, report: Report, patch: Patch) -> bool:
        share = _BEYOND_FAILURE if self.before.status else 1
        return not self.before.is_whole and not self._shortfall(report, patch, share)

    def is_enough(self, patch: Patch, report: Report, seconds: float) -> bool:
        if seconds > _SLOWDOWN * max(self.before.seconds, self._patience) + _SLACK_SECONDS:
            return True
        return seconds >= self._patience and self._has_caught_up(report, patch)

    def _fault(self, patch: Patch, after: Trial) -> str | None:
        if after.status is None and not self._has_caught_up(after.report, patch):
            return f"the program had not got as far after {after.seconds:.0f} s"
        if after.status and after.status < 0:
            return f"the program died of {signal.strsignal(-after.status)}"
        if after.status:
            return f"the program failed: {after.last_error or f'status {after.status}':.200}"
        if short := self._shortfall(after.report, patch, _SHARE_OF_PASSES):
            return f"it skips work: the loop made {short[0]:,} passes and not {short[1]:,}"
        for process in after.report["processes"]:
            if reason := process["stopped_because"] or process["census_failure"]:
                return f"the run could not be judged: {reason}"
        return None if after.report["judged"] else "the run was too short to judge"

    def judge(
        self, changes: tuple[Change, ...], patch: Patch, after: Trial, again: Callable[[], Trial]
    ) -> Attempt:
        if fault := self._fault(patch, after):
            return Attempt(changes, patch, after, fault)
        alters = max(change.alters for change in changes)
        values, output = compare(self.before, after, None if alters is Alters.GRADIENTS else again)
        if values.outcome is Outcome.DIFFERENT and alters < Alters.TRAINING:
            fault = f"it changes what backward() is called on: {values.detail}"
        elif output.outcome is Outcome.DIFFERENT and alters is Alters.NOTHING:
            is_cut = after.is_whole and len(after.output) < len(self.before.output)
            fault = f"it skips work: {output.detail}" if is_cut else None
        return Attempt(changes, patch, after, fault, values, output)
