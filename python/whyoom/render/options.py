"""The table of changes that were measured for a program that does not fit."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from whyoom.render.text import printable
from whyoom.report.options import Option
from whyoom.sizes import format_size

HEADINGS = ("change", "peak", "time", "results", "")
_RESULTS = {True: "the same", False: "differ", None: "unchecked"}
_MOST_ROWS = 8


def option_rows(options: Sequence[Option]) -> list[tuple[str, str, str, str, str]]:
    return [
        (
            option["change"],
            format_size(option["peak"]),
            "" if option["time"] is None else f"{option['time']:+.0%}",
            _RESULTS[option["same_results"]],
            "<- patch" if option["is_patch"] else "" if option["fits"] else "too big",
        )
        for option in options[:_MOST_ROWS]
    ]


def print_options(console: Console, options: Sequence[Option]) -> None:
    if not options:
        return
    table = Table(box=None, padding=(0, 0, 0, 2), header_style="bold")
    for heading in HEADINGS:
        is_number = heading in ("peak", "time")
        table.add_column(
            heading, justify="right" if is_number else "left", no_wrap=heading != "change"
        )
    for row in option_rows(options):
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print()
    for line in console.render_lines(table, pad=False):
        console.print(
            "".join(segment.text for segment in line).rstrip(),
            markup=False,
            highlight=False,
            soft_wrap=True,
        )
