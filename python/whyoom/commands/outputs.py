"""The options that `run` and `report` share, and the files that they ask for."""

import argparse
import json
from pathlib import Path
from typing import Any

from whyoom.commands.options import check_writable, write_json, write_output


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write the report as one page, to share"
    )
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="also write the timeline, for Perfetto"
    )
    parser.add_argument(
        "--allow-growth",
        action="append",
        default=[],
        metavar="WHAT",
        help="growth that is meant, as FILE:LINE or a variable's name; it becomes a note",
    )


def check_outputs(arguments: argparse.Namespace) -> None:
    for path in (arguments.json, arguments.html, arguments.trace):
        check_writable(path)


def write_outputs(arguments: argparse.Namespace, report: dict[str, Any]) -> None:
    """Each view is imported only if it is asked for, to spare every other run the time."""
    write_json(arguments.json, report)
    if arguments.html:
        from whyoom.views.page import render_page

        write_output(arguments.html, render_page(report))
    if arguments.trace:
        from whyoom.views.trace import trace_events

        write_output(arguments.trace, json.dumps(trace_events(report)) + "\n")
