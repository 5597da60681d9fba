"""`whyoom fix`: a patch, and the proof that it works."""

import argparse
import sys
import time

from whyoom.commands.destinations import STDOUT, write_output
from whyoom.commands.options import Commands, add_command, add_output, write_json
from whyoom.commands.searching import check_seconds, treat_signals_as_interrupts
from whyoom.fix.fitting.fitter import Fitter
from whyoom.fix.fitting.room import grows, ran_out
from whyoom.fix.fitting.summary import summarize_fitting
from whyoom.fix.likely import add_likely_patches
from whyoom.fix.model import FixReport
from whyoom.fix.patch import Patch
from whyoom.fix.proof import Standard
from whyoom.fix.render import Progress, outcome_of, print_next_step, print_outcome
from whyoom.fix.runner import Runner
from whyoom.fix.search import Search
from whyoom.fix.summary import summarize
from whyoom.launch.program import add_program_arguments, program_from
from whyoom.render.console import open_console
from whyoom.render.page import render_page
from whyoom.render.text import printable
from whyoom.report.model import ReportData
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.installation import usable_build
from whyoom.sizes import parse_size

_NOT_PROVED = 1
_DEFAULT_SECONDS = 60
_DEFAULT_BUDGET = 600


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "fix",
        "Find a patch for a program that leaks or does not fit, and prove it by running it.",
        "whyoom fix train.py > fix.diff",
        "whyoom fix --apply train.py --epochs 3",
        "whyoom fix --gpu 'RTX 4090' train.py",
        "whyoom fix --limit 8GiB train.py",
    )
    add_output(parser, "--html", "the report and the patch as one page, to share")
    parser.add_argument("--apply", action="store_true", help="write the patch, if it is proved")
    parser.add_argument(
        "--seconds",
        type=float,
        default=_DEFAULT_SECONDS,
        metavar="N",
        help="stop a run after this long, once it has shown enough (default: %(default)s)",
    )
    parser.add_argument(
        "--limit", type=parse_size, metavar="SIZE", help="make its tensors fit in this much"
    )
    parser.add_argument(
        "--gpu",
        type=parse_gpus,
        metavar="GPU",
        help="make it fit a simulated GPU, such as T4, 24GiB or 8xH100",
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=_DEFAULT_BUDGET,
        metavar="SECONDS",
        help="give up making it fit after this long (default: %(default)s)",
    )
    add_program_arguments(parser)
    parser.set_defaults(handler=_fix)


def _find(
    runner: Runner, progress: Progress, patience: float, budget: float
) -> tuple[FixReport, Patch | None]:
    """What grows is mended, if it can be. What has run out and does not grow is made to fit."""

    def has_shown_growth(report: ReportData, seconds: float) -> bool:
        return seconds >= patience and any(finding["lasting"] for finding in report["findings"])

    original = Patch()
    before = runner.run("unpatched", original, has_shown_growth)
    progress.diagnosed(before)
    standard = Standard(before, patience)
    search = Search(runner, standard, progress.attempted)
    best = search.best(original) if not ran_out(before.report) or grows(before.report) else None
    fix, patch = summarize(standard, search.attempts, best), best.patch if best else None
    if ran_out(before.report) and not fix["proved"] and budget:
        progress.begin_fitting(budget)
        fitting = Fitter(runner, before, patience, budget, progress.measured).run()
        if fitting.proof or not grows(before.report):
            fix, patch = summarize_fitting(before, fitting), fitting.patch
    return {**add_likely_patches(before.report), "fix": fix}, patch


def _fix(arguments: argparse.Namespace) -> int:
    program = program_from(arguments)
    check_seconds(arguments, "seconds", "budget")
    if arguments.gpu:
        usable_build()
    treat_signals_as_interrupts()
    console = open_console(sys.stderr)
    progress = Progress(console)
    progress.warn(program.command)
    started = time.time_ns()
    runner = Runner(
        program.command, arguments.limit, progress.announce, progress.update, arguments.gpu
    )
    try:
        report, patch = _find(runner, progress, arguments.seconds, arguments.budget)
    finally:
        progress.erase()
    fix = report["fix"]
    print_outcome(console, report)
    try:
        if patch and patch.changed and STDOUT not in (arguments.json, arguments.html):
            _print_diff(patch.diff())
        if patch and patch.changed and fix["proved"] and arguments.apply:
            patch.apply(unchanged_since_ns=started)
            fix["applied"] = True
    finally:
        write_json(arguments.json, report)
        if arguments.html:
            write_output(arguments.html, render_page(report, outcome_of(report)))
    print_next_step(console, fix)
    is_healthy = not (report["findings"] or report["unwatched"] or fix["before"]["status"])
    return 0 if fix["proved"] or is_healthy else _NOT_PROVED


def _print_diff(diff: bytes) -> None:
    """Byte for byte, unless a terminal would obey what is in it."""
    if sys.stdout.isatty():
        console = open_console(sys.stdout)
        for line in diff.decode(errors="replace").replace("\r\n", "\n").split("\n"):
            style = {"+": "green", "-": "red"}.get(line[:1])
            console.print(printable(line), style=style, soft_wrap=True)
    else:
        sys.stdout.buffer.write(diff)
        sys.stdout.buffer.flush()
