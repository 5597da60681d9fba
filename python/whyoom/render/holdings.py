"""What a job held at the moment of attaching, in a terminal."""

from typing import TextIO

from whyoom.render import overview
from whyoom.render.console import open_console
from whyoom.render.layout import print_hanging
from whyoom.render.terminal import show_inventory
from whyoom.report.messages.inventory import describe_inventory
from whyoom.report.model import Process, ReportData, present

_MOST_OTHERS = 7


def _held(process: Process) -> int:
    inventory = present(process["inventory"])
    return sum(part["bytes"] for part in [*inventory["devices"], *inventory["host"]])


def print_holdings(report: ReportData, stream: TextIO) -> None:
    """The process that holds the most in full, and the others in a line each."""
    console = open_console(stream)
    listed = sorted((p for p in report["processes"] if p["inventory"]), key=_held, reverse=True)
    listed = [process for process in listed if _held(process)] or listed[:1]
    for number, process in enumerate(listed[: 1 + _MOST_OTHERS]):
        inventory = describe_inventory(process, report, "now")
        name = f"{overview.process_name(process)}: " * (len(report["processes"]) > 1)
        if number:
            print_hanging(console, "  ", name + inventory.headline)
        else:
            show_inventory(console, inventory._replace(headline=name + inventory.headline))
            console.print()
    if len(listed) > 1 + _MOST_OTHERS:
        print_hanging(console, "  ", f"{len(listed) - 1 - _MOST_OTHERS} more are in --json")
    if len(listed) > 1:
        console.print()
