"""The shape of `whyoom diff --json`. Sizes are in bytes, and None is unknown."""

from typing import Literal, TypedDict

from whyoom.report.budget import Outcome
from whyoom.report.model import Place


class Totals(TypedDict):
    before: int
    after: int


class Sizes(TypedDict):
    before: int | None
    after: int | None


class LineChange(Place, Sizes):
    """Its place is in the later run, unless the line is gone from that one's peak."""

    part: str
    edited: bool
    was: Place | None  # in the earlier run


class ModuleChange(Sizes):
    module: str  # with `*` for the numbers, if `count` is over 1
    count: int


class FindingChange(Sizes):
    """Its sizes are bytes per iteration."""

    change: Literal["new", "kept", "gone", "unseen"]
    kind: str
    summary: str
    holder: str | None
    file: str | None
    line: int | None


class PackageChange(TypedDict):
    name: str
    before: str | None
    after: str | None
    imported: bool


class RunSummary(TypedDict):
    source: str
    command: list[str] | None
    device: str
    gpu: str | None  # the simulated one
    iterations: int | None
    end: str


class Runs(TypedDict):
    before: RunSummary
    after: RunSummary


class Budget(TypedDict):
    percent: float
    bytes: int
    outcome: Outcome
    summary: str


class Diff(TypedDict):
    peak: Totals
    reserved: Sizes
    parts: dict[str, Totals]
    lines: list[LineChange]
    no_line: Sizes  # the rest of the peak, which is mostly parameters
    modules: list[ModuleChange]
    findings: list[FindingChange]
    packages: list[PackageChange]
    runs: Runs
    notes: list[str]
    budget: Budget | None


class DiffReport(TypedDict):
    format: int
    diff: Diff
