"""Compares all that a program produces with what it produced without the patch."""

from dataclasses import dataclass

from whyoom.fix.comparison.losses_and_output import (
    compare_gradients,
    compare_output,
    compare_values,
)
from whyoom.fix.comparison.outcome import Comparison, Outcome
from whyoom.fix.comparison.written_files import compare_files
from whyoom.fix.remedies.case import Alters
from whyoom.fix.runner import TrialRun


@dataclass(frozen=True)
class Results:
    values: Comparison
    gradients: Comparison
    output: Comparison
    files: Comparison
    # Whether both runs reached the program's end.
    are_whole: bool
    unseen_writes: str | None

    @property
    def outcomes(self) -> set[Outcome]:
        return {each.outcome for each in (self.values, self.gradients, self.output, self.files)}

    @property
    def were_compared(self) -> bool:
        """That the same tensors are trained says nothing of what they become."""
        produced = self.values, self.output, self.files
        return Outcome.DIFFERENT in self.outcomes or any(each.compared for each in produced)


def compare(before: TrialRun, after: TrialRun, again: TrialRun | None, alters: Alters) -> Results:
    """`again` is a second unpatched run, which shows what differs anyway."""
    return Results(
        compare_values(before, after, again),
        compare_gradients(before, after, again, by_count=alters < Alters.TRAINING),
        compare_output(before, after, again),
        compare_files(before, after, again),
        before.is_whole and after.is_whole,
        before.unseen_writes or after.unseen_writes,
    )
