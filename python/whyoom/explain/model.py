"""The shapes of `whyoom explain --json`: one for a message, and one for a memory snapshot.

src/explain/ writes all but a message's own figures and source. Sizes are in bytes.
"""

from typing import Literal, TypedDict, final

Cause = Literal[
    "bad-size",
    "over-capacity",
    "fraction",
    "overcommitted",
    "other-processes",
    "other-library",
    "private-pools",
    "fragmentation",
    "refused",
    "large-request",
    "full",
    "host",
    "outside-allocator",
    "unknown",
    # Those of explain/signs.py:
    "oom-killer",
    "killed",
    "time-limit",
    "shared-memory",
    "bus-error",
    "mappings",
    "open-files",
    "pinned-memory",
    "nccl",
    "kv-cache",
    "weights",
    "server-share",
    "server-warm-up",
    "buffer-limit",
    "kernel-resources",
    "device-assertion",
    "illegal-access",
    "library-failed",
    "process-died",
    "rank-lost",
    "unfamiliar",
]
Part = Literal[
    "tensors", "private_pools", "fragments", "overhead", "other_processes", "rest", "free"
]
Figure = Literal["device", "requested", "capacity", "free", "allocated", "reserved", "allowed"]
Detail = Literal["resident", "limit", "needed", "available", "length", "fitting_length"]
Backend = Literal["cuda", "hip", "xpu", "mps", "cpu"]
Form = Literal["allocator", "async", "driver", "warning", "other"]


class MessageSource(TypedDict):
    backend: Backend | None
    form: Form
    reporter: str | None  # who says so, or whom it befell
    advises_max_split_size: bool
    line: int
    messages: int  # in the whole log


class Verdict(TypedDict):
    request_segment: Literal["small", "large"] | None
    parts: dict[Part, int | None]
    causes: list[Cause]  # the likeliest first


class OtherFailure(TypedDict):
    cause: Cause
    line: int


@final
class MessageReport(Verdict):
    format: int
    message: dict[Figure, int | None]
    details: dict[Detail, int]
    source: MessageSource
    others: list[OtherFailure]


class Frame(TypedDict):
    file: str
    line: int
    function: str


class Origin(TypedDict):
    made_at: Frame | None
    called_from: Frame | None
    backward: bool


class Site(Origin):
    bytes: int
    blocks: int


class Usage(TypedDict):
    device: int
    reserved: int
    allocated: int
    requested: int
    pending: int
    releasable: int
    stranded: int
    largest_free: int


class Snapshot(Usage):
    """Its sizes are sums over all devices. `device` is the one that the rest is about."""

    devices: list[Usage]
    sites: list[Site]


class FailedRequest(Origin):
    requested: int
    free: int
    available: int


class Trace(TypedDict):
    allocations: int
    at_start: int
    at_peak: int
    at_end: int
    peak_reserved: int
    peak_sites: list[Site]
    growing_sites: list[Site]
    out_of_memory: FailedRequest | None


class Setting(TypedDict):
    option: str | None  # None for the run's own settings
    needs: int | None
    fits: bool | None  # None unless the run ran out of memory


class _OfATrace(TypedDict, total=False):
    peak_allocated: int
    settings: list[Setting]
    advised: str | None


class Replay(_OfATrace):
    peak_reserved: int | None  # None, and the only key, if there is no trace


@final
class SnapshotReport(TypedDict):
    format: int
    snapshot: Snapshot
    trace: Trace | None
    replay: Replay
