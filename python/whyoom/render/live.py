"""A running job's report, kept current."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TextIO

from rich.live import Live
from rich.text import Text

from whyoom.render.console import open_console
from whyoom.render.terminal import show_report
from whyoom.report.model import ReportData


@contextlib.contextmanager
def live_view(stream: TextIO) -> Iterator[Callable[[ReportData], None]]:
    """A terminal is redrawn in place. A log gets the report again only when its verdict changes."""
    console = open_console(stream)
    verdicts: list[object] = []

    def append(report: ReportData) -> None:
        verdict = report["judged"], [(one["kind"], one["blame"]) for one in report["findings"]]
        if verdicts[-1:] != [verdict]:
            verdicts.append(verdict)
            show_report(console, report)
            console.print()

    def redraw(report: ReportData) -> None:
        draft = open_console(stream)
        with draft.capture() as capture:
            show_report(draft, report)
        live.update(Text.from_ansi(capture.get()), refresh=True)

    if not console.is_terminal or console.is_dumb_terminal:
        yield append
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        yield redraw
