"""The shape of the `fix` key, which `whyoom fix --json` adds to the unpatched run's report."""

from typing import Literal, TypedDict

from whyoom.report.model import FindingKind, NoteKind, ReportData
from whyoom.report.options import Option


class Measures(TypedDict):
    """Of one trial run."""

    findings: int
    bytes_per_iteration: int
    peak_bytes: int
    iterations: int | None
    status: int | None  # None if it was stopped


class ComparisonData(TypedDict):
    outcome: Literal["none", "same", "not-comparable", "different"]
    compared: int
    detail: str | None


class Remaining(TypedDict):
    kind: FindingKind | NoteKind
    holder: str | None
    advice: str


class AttemptData(TypedDict):
    changes: list[str]
    rejected: str | None


class FittingData(TypedDict):
    """Of a program that was too big."""

    needs: int | None  # its peak, given the room
    needs_more: bool  # it could not be given the room, so `needs` is only the least
    room: int
    room_is: str
    least: int | None  # the peak with the patch
    results: str | None  # "same", "drifts" or "unchecked"
    compared_on: str | None
    out_of_time: bool
    not_measured: list[str]


class FixData(TypedDict):
    """If no patch helped, all that would describe it is null or empty."""

    patch: str | None
    proved: bool
    changes_results: bool
    applied: bool
    installed: bool  # the patch is to an installed copy of the code, which is never written
    root: str | None  # the folder that the patch's paths start from
    environment: dict[str, str]  # the variables to set, besides or in place of the patch
    command: list[str] | None  # to run in place of the one that was given
    changes: list[str]
    warnings: list[str]
    doubt: str | None
    before: Measures
    after: Measures | None
    values: ComparisonData | None
    gradients: ComparisonData | None
    output: ComparisonData | None
    files: ComparisonData | None
    remaining: list[Remaining]
    attempts: list[AttemptData]
    options: list[Option]
    fitting: FittingData | None


class FixReport(ReportData):
    fix: FixData
