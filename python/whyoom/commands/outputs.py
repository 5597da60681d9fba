"""The options that `run` and `report` share, and the files that they ask for."""

import argparse
import json
from pathlib import Path

from whyoom.commands.destinations import is_stream, write_output
from whyoom.commands.options import add_output, write_json
from whyoom.errors import WhyoomError
from whyoom.report.model import ReportData


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "--html", "the report as one page, to share")
    add_output(parser, "--trace", "the timeline, for Perfetto")
    parser.add_argument(
        "--allow-growth",
        action="append",
        default=[],
        metavar="WHAT",
        help="growth that is meant, as FILE:LINE or a variable's name; it becomes a note",
    )


# Each view is imported only if it is asked for, to spare every other run the time.
def _write_page(path: Path, report: ReportData) -> None:
    from whyoom.render.page import render_page

    write_output(path, render_page(report))


def _write_trace(path: Path, report: ReportData) -> None:
    from whyoom.render.trace import trace_events

    write_output(path, json.dumps(trace_events(report)) + "\n")


def write_outputs(arguments: argparse.Namespace, report: ReportData, is_final: bool = True) -> None:
    """One that fails does not cost the others. A stream gets only the final report."""
    failures = []
    for path, write in (
        (arguments.json, write_json),
        (arguments.html, _write_page),
        (arguments.trace, _write_trace),
    ):
        try:
            if path and (is_final or not is_stream(path)):
                write(path, report)
        except WhyoomError as error:
            failures.append(str(error))
    if failures:
        raise WhyoomError("; ".join(failures))
