"""The JSON of `whyoom fit`. docs/fit.md describes the keys, and src/fit/verdict.c writes most."""

from typing import Literal, TypedDict

from whyoom.report.options import Option
from whyoom.simulator.summary import Simulated

SearchEnd = Literal["memory", "failure", "flat", "host", "none"]


class Range(TypedDict):
    low: int
    likely: int
    high: int


class Growth(TypedDict):
    bytes_per_step: int
    fills_at_step: int | None
    earliest: int | None
    latest: int | None


class Trial(TypedDict):
    ran_on: Literal["cpu", "cuda"]
    rank: int | None
    steps: int
    trains: bool
    end: Literal["stopped", "trace-full", "ended", "failed", "out-of-memory", "unfinished"]
    workspaces: int
    left_on_host: int
    other_caches: int
    traffic: int
    errors: int
    own_limit: int | None
    unfollowed: str | None
    kernels: list[str]


class Allocator(TypedDict):
    expandable: bool
    max_split_size: int
    large_segment_size: int
    max_non_split_rounding: int
    divisions: list[int]


class Tried(TypedDict):
    n: int
    fits: bool | None
    confirmed: bool
    needs: int | None


class Search(TypedDict):
    end: SearchEnd
    n: int
    next: int | None
    error: str | None
    runs: list[Tried]


class CommonGpu(TypedDict):
    gpu: str
    capacity: int
    fits: bool
    sure: bool
    needs: int
    confirmed: bool


class Fit(Range):
    fits: bool
    sure: bool
    card: str | None
    capacity: int
    room: int
    host: int | None
    allocated: Range
    reserved: int
    context: Range
    parts: dict[str, int]
    growth: Growth | None
    trial: Trial
    allocator: Allocator
    simulated: Simulated | None
    assumptions: list[str]
    largest: int | None
    search: Search | None
    gpus: list[CommonGpu] | None
    options: list[Option] | None


def is_lower_bound(fit: Fit) -> bool:
    """Whether the run broke off, so that it may need much more."""
    return fit["trial"]["end"] in ("failed", "out-of-memory")
