"""The noun phrases that every kind of finding is worded from."""

import itertools
from pathlib import PurePath
from typing import NamedTuple

from whyoom.libraries import within_library
from whyoom.report.model import (
    FindingData,
    HolderData,
    Location,
    Loop,
    Reference,
    ReportData,
    present,
)
from whyoom.sizes import format_size
from whyoom.thresholds import HOST_ONLY_RATIO, MINOR_MEMORY_RATIO

_NO_HOLDER = "no Python object"
_LONGEST_HOLDER = 200
_GRAPH_KINDS = ("graph-kept", "graph-unused", "graph-unrolled")


class Words(NamedTuple):
    summary: str
    reason: str  # what the blamed line does
    advice: str


def short_path(file: str, report: ReportData) -> PurePath:
    """From a library's package, or from the job's folder if it lies there."""
    path = PurePath(report.get("cells", {}).get(file, file))
    folder = report.get("directory")
    if inner := within_library(str(path)):
        return PurePath(inner)
    return path.relative_to(folder) if folder and path.is_relative_to(folder) else path


def cite(place: Location, report: ReportData) -> str:
    """`train.py:60`."""
    return f"{short_path(place['file'], report)}:{place['line']}"


def unit_of(loop: Loop | None) -> str:
    """`iteration`, or for a handler `call` or `request`."""
    return loop["counts"].removesuffix("s") if loop else "iteration"


def cite_iterations(loop: Loop, report: ReportData, number: int | None = None) -> str:
    """`iteration of the loop at train.py:60`, or `300 requests to `embed` at app.py:16`."""
    units = unit_of(loop) if number is None else count(number, unit_of(loop))
    return f"{units} {'to' if loop['counts'] == 'requests' else 'of'} {cite_loop(loop, report)}"


def cite_loop(loop: Loop, report: ReportData) -> str:
    if loop["counts"] != "iterations":
        return f"`{loop['function']}` at {cite(loop, report)}"
    if loop["called_from"]:
        return (
            f"the loop in {PurePath(loop['file']).name}, run by {cite(loop['called_from'], report)}"
        )
    return f"the loop at {cite(loop, report)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= 2 * length:
            return count(round(seconds / length), unit)
    return count(max(round(seconds), 1), "second")


def roughly(number: int) -> int:
    """Two significant figures."""
    return int(float(f"{number:.2g}"))


def full_name(reference: Reference) -> str:
    path = reference["path"] or ""
    if reference["root"] == "none":
        return _NO_HOLDER
    if reference["root"] == "native":
        return f"atexit's callbacks{path[6:]}" if path.startswith("atexit") else f"C code -> {path}"
    return path or "unreachable objects"


def holder_name(holder: HolderData) -> str:
    """The path as its owner would say it."""
    # A long way through a framework's private parts is not how its user thinks of it.
    way, _, attribute = (holder["path"] or "").rpartition(".")
    if holder["owner"] and holder["root"] == "variable" and way.count("._") >= 2:
        return f"{holder['owner']}.{attribute}"
    return full_name(holder)


def scoped_name(holder: HolderData) -> str:
    scope = holder["scope"]
    return holder_name(holder) + (f" in {scope}()" if scope and scope != "<module>" else "")


def growing_thing(holder: str | None) -> str | None:
    """A finding's `holder`, if that can be the subject of a sentence."""
    return None if holder == _NO_HOLDER else holder


def _ranges(numbers: list[int]) -> str:
    """`0-3, 7`."""
    runs = itertools.groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


class Phrases:
    def __init__(self, finding: FindingData, report: ReportData) -> None:
        self.finding = finding
        self.report = report
        self.holders = finding["holders"]
        self.loop = cite_loop(finding["loop"], report) if finding["loop"] else "the program"
        self.unit = unit_of(finding["loop"])
        self.iteration = (
            cite_iterations(finding["loop"], report)
            if finding["loop"]
            else "iteration of the program"
        )
        self.rate = format_size(finding["bytes_per_iteration"])

    def cite(self, place: Location) -> str:
        return cite(place, self.report)

    @property
    def first(self) -> HolderData:
        """For the kinds that always have a holder."""
        return self.holders[0]

    @property
    def loop_facts(self) -> Loop:
        """For the kinds that always have a loop."""
        return present(self.finding["loop"])

    @property
    def name(self) -> str:
        """The holder in a sentence: `self.history`, without the `[*]` of its items."""
        return f"`{holder_name(self.first).removesuffix('[*]')}`" if self.holders else "it"

    @property
    def holder(self) -> str | None:
        suffix = ".grad_fn" if self.finding["kind"] in _GRAPH_KINDS else ""
        named = self.holders[:1] if self.finding["waiting"] else self.holders
        text = ", and ".join(holder_name(holder) + suffix for holder in named)
        if len(text) > _LONGEST_HOLDER:
            half = _LONGEST_HOLDER // 2 - 3
            return f"{text[:half]} ... {text[-half:]}"
        return text or None

    @property
    def growth(self) -> str:
        """The usual headline."""
        tensors = self.finding["tensor_bytes_per_iteration"]
        host = self.finding["host_bytes_per_iteration"]
        device = self.finding["memory"]
        on_device = f" on {device}" if device.startswith("cuda") else ""
        pinned = bool(self.holders) and self.first["pinned"]
        if self.finding["caches"]:
            split = f"PyTorch's reserve{on_device}"
        elif tensors * HOST_ONLY_RATIO < host:
            split = "tensors in pinned host memory" if pinned else "host memory, no tensor bytes"
        elif host * MINOR_MEMORY_RATIO < tensors:
            split = f"tensors{on_device}"
        else:
            split = f"{format_size(tensors)} tensors{on_device}, {format_size(host)} host"
        if self.finding["stopped"]:
            return (
                f"memory grew by {self.rate} on every {self.iteration} ({split}), until "
                f"{self.name} was full, and none of that is given back"
            )
        return f"memory grows by {self.rate} on every {self.iteration} ({split})"

    @property
    def processes(self) -> str | None:
        """Which of a job's several processes have this finding."""
        everyone = self.report["processes"]
        these = [everyone[index] for index in self.finding["processes"]]
        if all(process["worker"] for process in these):
            return count(len(these), "DataLoader worker")
        if len(everyone) < 2:
            return None
        ranks = {process["rank"] for process in these if process["rank"] is not None}
        all_ranks = {process["rank"] for process in everyone} - {None}
        if all(process["rank"] is not None for process in these):
            only = f" only, of {len(all_ranks)}" if ranks < all_ranks else ""
            return f"rank{'s' if len(ranks) > 1 else ''} {_ranges(list(ranks))}{only}"
        if len(these) > 1:
            return f"{len(these)} processes"
        return f"process {these[0]['pid']} on {these[0]['host']}"
