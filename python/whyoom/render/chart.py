"""The geometry of the page's charts. Places are percentages, from the left and from the bottom,
so that a chart stretches to any screen while its labels keep their size."""

import math
import operator
from typing import NamedTuple

from whyoom.render.series import Series, clock, own_seconds
from whyoom.report.messages.phrases import duration
from whyoom.report.model import Forecast, Process
from whyoom.sizes import format_size
from whyoom.thresholds import CHART_FORECAST_SHARE

_HEADROOM = 1.12
_MOST_TICKS = 4
_LEAST_WIDTH = 0.8


class Area(NamedTuple):
    name: str
    role: str
    points: str
    largest: str


class Mark(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    description: str
    areas: list[Area]  # from the top down, each reaching the axis
    sizes: list[Mark]
    times: list[Mark]
    limit: Mark | None
    forecast: tuple[float, float, float, float] | None
    outlook: str | None
    errors: list[float]
    snapshots: list[float]


def _round_step(span: float, units: tuple[int, ...]) -> float:
    """The least round number of some unit that divides `span` into few enough ticks."""
    least = span / _MOST_TICKS
    unit = max((unit for unit in units if unit <= least), default=units[0])
    power: float = 10 ** math.floor(math.log10(least / unit))
    step = next(s * power * unit for s in (1, 2, 5, 10) if s * power * unit >= least)
    return min([step, *(larger for larger in units if larger >= least)])


def _ticks(start: float, end: float, units: tuple[int, ...]) -> list[float]:
    step = _round_step(end - start, units)
    return [i * step for i in range(math.ceil(start / step), math.floor(end / step) + 1)]


def _spans(corners: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Each high was reached at some time since the point before, and is drawn over all of that.

    The highest is wide enough to see, however brief it was.
    """
    top = max(range(len(corners)), key=lambda index: corners[index][1])
    right = max(corners[top][0], _LEAST_WIDTH)
    left = round(min(corners[max(top - 1, 0)][0], right - _LEAST_WIDTH), 1)
    outline, start = [], 0.0
    for index, (end, height) in enumerate(corners):
        stop = min(end, left) if index < top else max(end, right)
        outline += [(start, height), (stop, height)]
        start = stop
    return outline


def draw_chart(series: Series, process: Process, forecast: Forecast | None = None) -> Chart:
    start, now = series.seconds[0], max(series.seconds[-1], series.seconds[0] + 0.001)
    totals = series.totals()
    level = (series.totals(without="brief") or totals)[-1]
    ahead, reached, outlook = 0.0, 0.0, None
    if forecast:
        seconds = max(forecast["seconds"], 1)
        ahead = min(seconds, CHART_FORECAST_SHARE * (now - start))
        reached = min(level + forecast["free"] * ahead / seconds, 2.0 * max(totals))
        ahead = (reached - level) * seconds / max(forecast["free"], 1)
        outlook = f"forecast: {format_size(forecast['free'])} left, gone in {duration(seconds)}"
    end, top = now + max(ahead, 0), _HEADROOM * max(*totals, reached, series.limit or 0, 1024)

    def x(seconds: float) -> float:
        return round(100 * (seconds - start) / (end - start), 1)

    def y(size: float) -> float:
        return round(100 * size / top, 1)

    areas, heights = [], [0] * len(totals)
    for layer in series.layers:
        heights = list(map(operator.add, heights, layer.values))
        corners = [(x(t), y(size)) for t, size in zip(series.seconds, heights, strict=True)]
        outline = _spans(corners) if layer.role == "brief" else corners
        edge = (f"{across:g},{up:g}" for across, up in outline)
        points = f"0,0 {' '.join(edge)} {x(series.seconds[-1]):g},0"
        areas.append(Area(layer.name, layer.role, points, format_size(max(layer.values))))
    events = [(e["kind"], min(own_seconds(process, e["ms"]), now)) for e in process["events"]]
    estimated = any(layer.role.startswith("holder") for layer in series.layers)
    return Chart(
        description=(
            f"{series.what} over {clock(now - start)}: at most {format_size(max(totals))}, "
            f"and {format_size(level)} at the end"
        ),
        areas=areas[::-1],
        sizes=[
            Mark(y(size), format_size(size) if size else "0")
            for size in _ticks(0, top, tuple(2**power for power in range(60)))
        ],
        times=[Mark(x(t), clock(t, digits=4)) for t in _ticks(start, end, (1, 60, 3600, 86400))],
        limit=Mark(y(series.limit), f"limit {format_size(series.limit)}") if series.limit else None,
        forecast=(x(now), y(level), 100, y(reached)) if ahead > 0 else None,
        outlook=outlook,
        # The level that an error struck at is first seen at the next point.
        errors=[
            x(next((after for after in series.seconds if after >= t), now))
            for kind, t in events
            if kind == "out-of-memory" and t >= start
        ],
        snapshots=[x(t) for kind, t in events if kind == "census" and t >= start and estimated],
    )
