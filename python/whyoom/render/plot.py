"""Memory over time, in a few lines of a terminal."""

import bisect

from rich.console import Console
from rich.text import Text

from whyoom.render.series import Series, clock
from whyoom.sizes import format_size

_ROWS = 4
_MOST_COLUMNS = 60
_MARGIN = 12
_BLOCKS, _PLAIN_BLOCKS = " ▁▂▃▄▅▆▇█", " ...::::#"


def _columns(series: Series, count: int) -> list[float]:
    """The highest level in each column, so that no peak falls between two."""
    times, totals = series.seconds, series.totals()
    step = (times[-1] - times[0]) / count
    columns = []
    for column in range(count):
        end = times[0] + (column + 1) * step
        first = bisect.bisect_left(times, end - step)
        after = min(max(bisect.bisect_left(times, end), 1), len(times) - 1)
        span = times[after] - times[after - 1]
        share = min((end - times[after - 1]) / span, 1) if span > 0 else 1
        level = totals[after - 1] + share * (totals[after] - totals[after - 1])
        columns.append(max([level, *totals[first:after]]))
    return columns


def print_plot(console: Console, series: Series) -> None:
    width = max(min(console.width - _MARGIN - 2, _MOST_COLUMNS), 10)
    blocks = _PLAIN_BLOCKS if console.options.ascii_only else _BLOCKS
    columns = _columns(series, width)
    top = max(*columns, 1)
    for row in reversed(range(_ROWS)):
        eighths = (round(8 * (_ROWS * level / top - row)) for level in columns)
        bars = "".join(blocks[max(min(height, 8), 0)] for height in eighths)
        label = {_ROWS - 1: format_size(top), 0: "0"}.get(row, "")
        console.print(
            Text.assemble(f"{label:>{_MARGIN - 1}} |", (bars.rstrip(), "cyan")), soft_wrap=True
        )
    start, end = clock(series.seconds[0]), clock(series.seconds[-1])
    caption = series.what.center(width - len(start) - len(end))
    console.print(f"{'':{_MARGIN + 1}}{start}{caption}{end}", style="dim", soft_wrap=True)
