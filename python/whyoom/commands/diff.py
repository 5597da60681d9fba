"""`whyoom diff`: how memory changed from one run to another."""

import argparse
import re
import sys
from fractions import Fraction
from pathlib import Path

from whyoom.commands.destinations import write_output
from whyoom.commands.options import Commands, add_command, add_output, write_json
from whyoom.commands.statuses import FAILED, NOT_JUDGED, status_of
from whyoom.diff.comparison import compare
from whyoom.diff.render import render_diff_page, render_markdown, show_diff
from whyoom.diff.runs import load_run
from whyoom.errors import WhyoomError
from whyoom.render.console import open_console

_PERCENT = re.compile(r"\+?(\d{1,6}(?:[.,]\d{1,2})?|\.\d{1,2})\s*%?")


def _parse_percent(text: str) -> Fraction:
    match = _PERCENT.fullmatch(text.strip())
    if not match:
        raise WhyoomError(
            f"{text!r} is not a percentage: write it like 5% or 0.25%. For a size, use "
            "`whyoom run --fail-on-peak`"
        )
    return Fraction(match[1].replace(",", "."))


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "diff",
        "Say how memory changed between two runs, and which lines account for it.",
        "whyoom diff runs/before runs/after",
        "whyoom diff --html diff.html main.json branch.json",
        "whyoom diff --fail-over 5% --markdown comment.md runs/main runs/branch",
    )
    add_output(parser, "--html", "the report as one page, to share")
    add_output(parser, "--markdown", "the report as Markdown, for a pull request")
    parser.add_argument(
        "--fail-over",
        type=_parse_percent,
        metavar="PERCENT",
        help=f"exit with {FAILED} if the peak rose by more than this, and with {NOT_JUDGED} if the "
        "runs cannot tell",
    )
    parser.add_argument("before", type=Path, metavar="BEFORE", help="a run's folder or JSON report")
    parser.add_argument("after", type=Path, metavar="AFTER", help="the same for the later run")
    parser.set_defaults(handler=_compare)


def _compare(arguments: argparse.Namespace) -> int:
    report = compare(load_run(arguments.before), load_run(arguments.after), arguments.fail_over)
    diff = report["diff"]
    try:
        write_json(arguments.json, report)
        for path, render in (
            (arguments.html, render_diff_page),
            (arguments.markdown, render_markdown),
        ):
            if path:
                write_output(path, render(diff))
    finally:
        show_diff(open_console(sys.stdout), diff)
    return status_of([diff["budget"]["outcome"]] if diff["budget"] else [])
