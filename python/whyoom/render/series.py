"""A process's memory over time, stacked by holder, for any view."""

import operator
import statistics
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from whyoom.report.messages.phrases import holder_name
from whyoom.report.model import Process, ReportData, TimelinePoint
from whyoom.thresholds import (
    CHART_EDGE_POINTS,
    CHART_GAP_RATIO,
    CHART_NEAR_LIMIT_SHARE,
    CHART_RELEASE_SHARE,
    CHART_WAIT_SHARE,
    MINOR_MEMORY_RATIO,
)

_MOST_HOLDERS = 4
_Memory = Literal["tensors", "host"]


class Layer(NamedTuple):
    name: str
    role: str  # "holder-0" and so on, "tensors", "host", "brief", "reserved" or "resident"
    values: list[int]


class Series(NamedTuple):
    seconds: list[float]
    layers: list[Layer]  # from the bottom up
    what: str
    limit: int | None = None  # if it is near enough to draw

    def totals(self, *, without: str = "") -> list[int]:
        kept = [layer.values for layer in self.layers if layer.role != without]
        return [sum(values) for values in zip(*kept, strict=True)]


def leading_process(report: ReportData) -> int | None:
    """The one that the verdict is about."""
    index = report["findings"][0]["process"] if report["findings"] else report["peak"]["process"]
    return 0 if index is None and report["processes"] else index


def own_seconds(process: Process, ms: int) -> float:
    """The program's own time, less heap snapshots: each would draw a false plateau."""
    pauses = (e["took_ms"] for e in process["events"] if e["ms"] + e["took_ms"] / 2 < ms)
    return float(ms - sum(pauses)) / 1000


def _trimmed(points: list[TimelinePoint], times: list[float]) -> range:
    """Without the wait for imports at the start, and the release of everything at the end."""
    first = next((i for i, point in enumerate(points) if point["tensors_high"]), 0)
    last, highest = len(points) - 1, max(point["tensors_high"] for point in points)
    span = times[-1] - times[first]
    for i in range(first, min(first + CHART_EDGE_POINTS, last - 1)):
        if (
            points[i]["tensors_high"] < highest
            and times[i + 1] - times[i] > CHART_WAIT_SHARE * span
        ):
            first = i + 1
    first = max(min(first, last - 1), 0)
    held = [point["tensors"] + point["host"] for point in points]
    for i in range(last, max(last - CHART_EDGE_POINTS, first + 1), -1):
        undoes_growth = held[i] < held[(first + i) // 2] < held[i - 1]
        if held[i] < CHART_RELEASE_SHARE * held[i - 1] or undoes_growth:
            last = i - 1
    return range(first, last + 1)


def _points(process: Process) -> list[tuple[float, int]]:
    """When to draw which point. Across a long gap the level holds: no slope was seen."""
    timeline = process["timeline"]
    if len(timeline) < 2:
        return []
    times = list(accumulate((own_seconds(process, point["ms"]) for point in timeline), max))
    usual = statistics.median(after - before for before, after in pairwise(times))
    points: list[tuple[float, int]] = []
    for i in _trimmed(timeline, times):
        if points and times[i] - times[i - 1] > CHART_GAP_RATIO * usual:
            points.append((times[i] - usual, i - 1))
        points.append((times[i], i))
    return points


def _near_limit(report: ReportData, index: int) -> int | None:
    peak = report["peak"]
    limit = peak["limit"] or peak["capacity"]
    ran_out = any("error" in finding for finding in report["findings"])
    is_near = limit and (ran_out or peak["bytes"] >= CHART_NEAR_LIMIT_SHARE * limit)
    return limit if is_near and peak["process"] == index else None


def memory_series(report: ReportData, index: int) -> Series | None:
    """None if there are too few points to draw."""
    process = report["processes"][index]
    points = _points(process)
    if len(points) < 2:
        return None
    shown = [i for _, i in points]
    findings = [finding for finding in report["findings"] if finding["process"] == index]
    limit = _near_limit(report, index)
    with_host = not limit and any(
        MINOR_MEMORY_RATIO * finding["host_bytes_per_iteration"] > finding["bytes_per_iteration"]
        for finding in findings
    )
    kinds: tuple[_Memory, ...] = ("tensors", "host") if with_host else ("tensors",)
    samples = [process["timeline"][i] for i in shown]
    rest = {kind: [point[kind] for point in samples] for kind in kinds}
    histories = {holder_name(f["holders"][0]): f["history"] for f in findings if f["history"]}
    holders = []
    for number, (name, history) in enumerate(list(histories.items())[:_MOST_HOLDERS]):
        values = [0] * len(shown)
        for kind in kinds:
            held = list(map(min, (history[i][kind] for i in shown), rest[kind]))
            rest[kind] = list(map(operator.sub, rest[kind], held))
            values = list(map(operator.add, values, held))
        holders.append(Layer(name, f"holder-{number}", values))
    other = "other " if holders else ""
    names = {"tensors": f"{other}tensors", "host": f"{other}host memory"}
    highs = [point["tensors_high"] for point in samples]
    # A point has the high since the one before it, so the peak may be in one that was trimmed.
    highs[0] = max(point["tensors_high"] for point in process["timeline"][: shown[0] + 1])
    highs[-1] = max(point["tensors_high"] for point in process["timeline"][shown[-1] :])
    brief = [max(high - point["tensors"], 0) for high, point in zip(highs, samples, strict=True)]
    layers = [Layer(names[kind], kind, rest[kind]) for kind in kinds] + holders
    what = "tensors and host memory" if with_host else "tensors"
    top = Layer("within an iteration", "brief", brief)
    if any(finding["caches"] for finding in findings):
        what = "reserved and host memory" if with_host else "reserved memory"
        unused = [max(point["reserved"] - point["tensors"], 0) for point in samples]
        top = Layer("reserved by PyTorch", "reserved", unused)
    layers = [layer for layer in [*layers, top] if any(layer.values)]
    return Series([time for time, _ in points], layers, what, limit) if layers else None


def resident_series(process: Process) -> Series | None:
    values = [point["resident"] for point in process["timeline"]]
    if len(values) < 2 or not any(values):
        return None
    name = "resident memory"
    times = (own_seconds(process, point["ms"]) for point in process["timeline"])
    return Series(list(accumulate(times, max)), [Layer(name, "resident", values)], name)


def clock(seconds: float, digits: int = 3) -> str:
    for length, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 3 * length:
            return f"{seconds / length:.{digits}g} {unit}"
    return f"{seconds:.{digits}g} s"
