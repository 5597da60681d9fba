"""A process's memory over time, stacked by holder, for any view."""

import operator
from typing import NamedTuple

from whyoom.words.phrases import Json, holder_name

_MOST_HOLDERS = 4
# Host memory is drawn when it is at least one part in this many of some finding's growth.
_HOST_PART = 20
# A limit is drawn when the tensors have come to one part in this many of it.
_NEAR_PART = 4


class Layer(NamedTuple):
    name: str
    role: str  # "holder-0" and so on, "tensors", "host", "brief" or "resident"
    values: list[int]


class Series(NamedTuple):
    seconds: list[float]
    layers: list[Layer]  # from the bottom up
    what: str
    limit: int | None = None  # if it is near enough to draw

    def totals(self, *, without: str = "") -> list[int]:
        kept = [layer.values for layer in self.layers if layer.role != without]
        return [sum(values) for values in zip(*kept, strict=True)]


def leading_process(report: Json) -> int | None:
    """The one that the verdict is about."""
    index: int | None = (report["findings"] or [report["peak"]])[0]["process"]
    return 0 if index is None and report["processes"] else index


def _shown(process: Json) -> list[int]:
    """Which moment to show for each: none of start-up, and not the release at the very end."""
    moments = process["timeline"]
    first = next((i for i, moment in enumerate(moments) if moment["tensors_high"]), 0)
    shown = list(range(max(first - 1, 0), len(moments)))
    if len(shown) > 2 and moments[-1]["tensors"] < moments[-2]["tensors"]:
        shown[-1] = shown[-2]
    return shown


def _seconds(process: Json, count: int) -> list[float]:
    return [moment["ms"] / 1000 for moment in process["timeline"][-count:]]


def _near_limit(report: Json, index: int) -> int | None:
    peak = report["peak"]
    limit = peak["limit"] or peak["capacity"]
    ran_out = any("error" in finding for finding in report["findings"])
    is_near = limit and (ran_out or _NEAR_PART * peak["bytes"] >= limit)
    return limit if is_near and peak["process"] == index else None


def memory_series(report: Json, index: int) -> Series | None:
    """None if there are too few moments to draw."""
    process = report["processes"][index]
    shown = _shown(process)
    if len(shown) < 2:
        return None
    findings = [finding for finding in report["findings"] if finding["process"] == index]
    limit = _near_limit(report, index)
    with_host = not limit and any(
        _HOST_PART * finding["host_bytes_per_iteration"] > finding["bytes_per_iteration"]
        for finding in findings
    )
    kinds = ("tensors", "host") if with_host else ("tensors",)
    moments = [process["timeline"][i] for i in shown]
    rest = {kind: [moment[kind] for moment in moments] for kind in kinds}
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
    highs = [moment["tensors_high"] for moment in process["timeline"][-len(shown) :]]
    brief = [max(high - moment["tensors"], 0) for high, moment in zip(highs, moments, strict=True)]
    layers = [Layer(names[kind], kind, rest[kind]) for kind in kinds] + holders
    layers = [
        layer for layer in [*layers, Layer("within a step", "brief", brief)] if any(layer.values)
    ]
    what = "tensors and host memory" if with_host else "tensors"
    return Series(_seconds(process, len(shown)), layers, what, limit) if layers else None


def resident_series(process: Json) -> Series | None:
    values = [moment["resident"] for moment in process["timeline"]]
    if len(values) < 2 or not any(values):
        return None
    name = "resident memory"
    return Series(_seconds(process, len(values)), [Layer(name, "resident", values)], name)


def clock(seconds: float) -> str:
    for length, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= 3 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"
