"""The noun phrases that every kind of finding is worded from."""

import itertools
import re
from pathlib import PurePath
from typing import Any, NamedTuple

from whyoom.sizes import format_size

Json = dict[str, Any]

_NO_HOLDER = "no Python object"
_LONGEST_HOLDER = 200
_GRAPH_KINDS = ("graph-kept", "graph-unused", "graph-unrolled")


class Words(NamedTuple):
    summary: str
    reason: str  # what the blamed line does
    advice: str


def cite(place: Json, report: Json) -> str:
    """`train.py:60`: from the job's folder if it lies there, or from a library's package."""
    path = PurePath(report.get("cells", {}).get(place["file"], place["file"]))
    folder = report.get("directory")
    packaged = re.split(r"/(?:site|dist)-packages/|/lib/python3\.\d+/(?!\w+-packages)", str(path))
    if len(packaged) > 1:
        path = PurePath(packaged[-1])
    elif folder and path.is_relative_to(folder):
        path = path.relative_to(folder)
    return f"{path}:{place['line']}"


def cite_loop(loop: Json, report: Json) -> str:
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


def holder_name(holder: Json) -> str:
    """The path as its owner would say it."""
    path = holder["path"] or ""
    if holder["root"] == "none":
        return _NO_HOLDER
    if holder["root"] == "native":
        return f"atexit's callbacks{path[6:]}" if path.startswith("atexit") else f"C code -> {path}"
    # A long way through a framework's private parts is not how its user thinks of it.
    way, _, attribute = path.rpartition(".")
    if holder["owner"] and holder["root"] == "variable" and way.count("._") >= 2:
        return f"{holder['owner']}.{attribute}"
    return path or "unreachable objects"


def scoped_name(holder: Json) -> str:
    scope = holder["scope"]
    return holder_name(holder) + (f" in {scope}()" if scope and scope != "<module>" else "")


def growing_thing(finding: Json) -> str | None:
    """The finding's holder, if that can be the subject of a sentence."""
    holder: str | None = finding["holder"]
    return None if holder == _NO_HOLDER else holder


def _ranges(numbers: list[int]) -> str:
    """`0-3, 7`."""
    runs = itertools.groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


class Phrases:
    def __init__(self, finding: Json, report: Json) -> None:
        self.finding = finding
        self.report = report
        self.holders: list[Json] = finding["holders"]
        self.first: Json = self.holders[0] if self.holders else {}
        self.loop = cite_loop(finding["loop"], report) if finding["loop"] else "the program"
        self.rate = format_size(finding["bytes_per_iteration"])
        self.line: str = ((finding["blame"] or {}).get("source") or "").strip()

    def cite(self, place: Json) -> str:
        return cite(place, self.report)

    @property
    def name(self) -> str:
        """The holder in a sentence: `self.history`, without the `[*]` of its items."""
        return f"`{holder_name(self.first).removesuffix('[*]')}`" if self.first else "it"

    @property
    def holder(self) -> str | None:
        suffix = ".grad_fn" if self.finding["kind"] in _GRAPH_KINDS else ""
        text = ", and ".join(holder_name(holder) + suffix for holder in self.holders)
        if len(text) > _LONGEST_HOLDER:
            half = _LONGEST_HOLDER // 2 - 3
            return f"{text[:half]} ... {text[-half:]}"
        return text or None

    @property
    def growth(self) -> str:
        """The usual headline."""
        tensors, host = (self.finding[f"{kind}_bytes_per_iteration"] for kind in ("tensor", "host"))
        device = self.finding["memory"]
        on_device = f" on {device}" if device.startswith("cuda") else ""
        if tensors * 1000 < host:
            split = "host memory, no tensor bytes"
        elif host * 20 < tensors:
            split = f"tensors{on_device}"
        else:
            split = f"{format_size(tensors)} tensors{on_device}, {format_size(host)} host"
        return f"memory grows by {self.rate} on every iteration of {self.loop} ({split})"

    @property
    def processes(self) -> str | None:
        """Which of a job's several processes have this finding."""
        everyone = self.report["processes"]
        these = [everyone[index] for index in self.finding["processes"]]
        if all(process["worker"] for process in these):
            return count(len(these), "DataLoader worker")
        if len(everyone) < 2:
            return None
        ranks = {process["rank"] for process in these}
        all_ranks = {process["rank"] for process in everyone} - {None}
        if None not in ranks:
            only = f" only, of {len(all_ranks)}" if ranks < all_ranks else ""
            return f"rank{'s' if len(ranks) > 1 else ''} {_ranges(list(ranks))}{only}"
        if len(these) > 1:
            return f"{len(these)} processes"
        return f"process {these[0]['pid']} on {these[0]['host']}"
