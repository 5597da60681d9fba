"""The timeline in Chrome's trace event format, which Perfetto opens."""

from collections.abc import Iterator
from typing import Literal

from whyoom.render.overview import process_name
from whyoom.report.messages.phrases import holder_name
from whyoom.report.model import ReportData

_Event = dict[str, object]
_COUNTERS: dict[Literal["tensors", "tensors_high", "host", "resident", "reserved"], str] = {
    "tensors": "tensors",
    "tensors_high": "tensors, highest since the last sample",
    "host": "host memory",
    "resident": "resident",
    "reserved": "reserved on the GPU",
}


def _process_events(report: ReportData, index: int, origin_ms: int) -> Iterator[_Event]:
    process = report["processes"][index]
    points = process["timeline"]

    def event(phase: str, name: str, ms: int, **more: object) -> _Event:
        # Processes on different hosts may have the same pid.
        place = {"pid": index + 1, "tid": index + 1}
        start = process["started_ms"] - origin_ms
        return {"ph": phase, "name": name, "ts": 1000 * (start + ms), **place, **more}

    yield event("M", "process_name", 0, args={"name": process_name(process)})
    counters = {name: [point[key] for point in points] for key, name in _COUNTERS.items()}
    for finding in report["findings"]:
        if finding["process"] == index and finding["history"] and points:
            held = [point["tensors"] + point["host"] for point in finding["history"]]
            counters[f"held by {holder_name(finding['holders'][0])}"] = held
    for name, values in counters.items():
        for point, value in zip(points, values, strict=True) if any(values) else ():
            yield event("C", name, point["ms"], args={"bytes": value})
    for happening in process["events"]:
        if happening["took_ms"]:
            yield event("X", happening["kind"], happening["ms"], dur=1000 * happening["took_ms"])
        else:
            yield event("i", happening["kind"], happening["ms"], s="p")


def trace_events(report: ReportData) -> dict[str, object]:
    processes = report["processes"]
    origin_ms = min((process["started_ms"] for process in processes), default=0)
    events = [e for i in range(len(processes)) for e in _process_events(report, i, origin_ms)]
    return {"displayTimeUnit": "ms", "traceEvents": events}
