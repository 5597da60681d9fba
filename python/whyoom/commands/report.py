"""`whyoom report`: report on a finished, killed or running job from its folder."""

import argparse
import sys
from pathlib import Path

from whyoom.commands.options import Commands, add_command
from whyoom.commands.outputs import add_report_arguments, write_outputs
from whyoom.errors import WhyoomError
from whyoom.fix.likely import add_likely_patches
from whyoom.render.live import live_view
from whyoom.render.terminal import print_inventories, print_report
from whyoom.report.live import follow, fresh_report
from whyoom.report.load import read_report


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "report",
        "Report on a finished, killed or still running job.",
        "whyoom report whyoom-runs/2026-03-01-120000",
        "whyoom report --html report.html --trace trace.json shared/run1",
        "whyoom report --follow shared/run1",
        "whyoom report --now shared/run1",
    )
    add_report_arguments(parser)
    when = parser.add_mutually_exclusive_group()
    when.add_argument(
        "--follow", action="store_true", help="keep the report current until the job ends"
    )
    when.add_argument(
        "--now", action="store_true", help="ask the running job what holds its tensors right now"
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's folder")
    parser.set_defaults(handler=_report)


def _report(arguments: argparse.Namespace) -> int:
    folder, allowed = arguments.folder, arguments.allow_growth
    if arguments.follow:
        with live_view(sys.stdout) as show:
            for report in map(add_likely_patches, follow(folder, allowed)):
                write_outputs(arguments, report, is_final=False)
                show(report)
    report = fresh_report(folder, allowed) if arguments.now else read_report(folder, None, allowed)
    add_likely_patches(report)
    try:
        write_outputs(arguments, report)
    finally:
        print_report(report, sys.stdout)
    if arguments.now:
        if not any(process["inventory"] for process in report["processes"]):
            raise WhyoomError(
                "the job did not answer, so this is its last report: it takes a heap snapshot only "
                "while one of its loops is running"
            )
        print_inventories(report, sys.stdout)
    return 0
