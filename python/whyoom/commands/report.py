"""`whyoom report`: report on a finished, killed or running job from its folder."""

import argparse
import sys
from pathlib import Path

from whyoom.commands.options import Commands, add_command, write_json
from whyoom.folders import read_report
from whyoom.views.terminal import print_report


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "report",
        "Report on a finished, killed or still running job.",
        "whyoom report whyoom-runs/2026-03-01-120000",
        "whyoom report --json report.json shared/run1",
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's folder")
    parser.set_defaults(handler=_report)


def _report(arguments: argparse.Namespace) -> int:
    report = read_report(arguments.folder)
    write_json(arguments.json, report)
    print_report(report, sys.stdout)
    return 0
