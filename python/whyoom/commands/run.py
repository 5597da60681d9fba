"""`whyoom run`: record a program, then report on it."""

import argparse
import contextlib
import sys
import time
from pathlib import Path

from whyoom.commands.options import Commands, add_command
from whyoom.commands.outputs import add_report_arguments, check_outputs, write_outputs
from whyoom.errors import WhyoomError
from whyoom.folders import Report, last_change, make_folder, read_report
from whyoom.growth import is_growth
from whyoom.launcher import launch, probe_environment
from whyoom.launches import Launch
from whyoom.program import add_program_arguments, program_from
from whyoom.signals import exit_like
from whyoom.sizes import parse_size
from whyoom.views.console import print_error
from whyoom.views.terminal import print_growth_so_far, print_report

# With --fail-on-growth, in place of the program's 0. Programs seldom use these themselves.
GREW = 86
NOT_JUDGED = 87


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "run",
        "Run a program, unedited, and say what holds its memory.",
        "whyoom run train.py --epochs 3",
        "whyoom run -m package.train",
        "whyoom run --limit 2GiB train.py",
        "whyoom run --html report.html train.py",
        "whyoom run --fail-on-growth --allow-growth replay_buffer train.py",
        "whyoom run -o shared/run1 -- torchrun --nproc-per-node 8 train.py",
    )
    parser.add_argument(
        "-o", dest="folder", type=Path, metavar="DIR", help="record here, not under whyoom-runs"
    )
    parser.add_argument(
        "--limit",
        type=parse_size,
        metavar="SIZE",
        help="cap tensor memory, so that PyTorch raises its out-of-memory error there",
    )
    parser.add_argument(
        "--fail-on-growth",
        action="store_true",
        help=f"if the program succeeds, exit with {GREW} when memory grows, and with "
        f"{NOT_JUDGED} when the run is too short to tell",
    )
    add_report_arguments(parser)
    add_program_arguments(parser)
    parser.set_defaults(handler=_run)


class _EarlyWarning:
    """Says once, while the job runs, what has been growing."""

    # It looks no more often than takes this share of the time.
    _DUTY = 0.01

    def __init__(self, folder: Path, allowed: list[str]) -> None:
        self._folder = folder
        self._allowed = allowed
        self._seen = 0.0
        self._next_look = 0.0

    def __call__(self, own: Launch) -> None:
        start = time.monotonic()
        if start < self._next_look or (changed := last_change(self._folder)) == self._seen:
            return
        self._seen = changed
        with contextlib.suppress(WhyoomError, OSError):
            findings = read_report(self._folder, own, self._allowed)["findings"]
            self._next_look = start + (time.monotonic() - start) / self._DUTY
            if lasting := [finding for finding in findings if finding["lasting"]]:
                self._next_look = float("inf")
                print_growth_so_far(lasting[0], sys.stderr)


def _growth_status(report: Report) -> int:
    if any(map(is_growth, report["findings"])):
        return GREW
    cut_short = any(process["stopped_because"] for process in report["processes"])
    return 0 if report["judged"] and not cut_short else NOT_JUDGED


def _run(arguments: argparse.Namespace) -> int:
    program = program_from(arguments)
    check_outputs(arguments)
    folder = make_folder(arguments.folder)
    environment = probe_environment(folder, arguments.limit)
    own = launch(
        program.command, folder, environment, _EarlyWarning(folder, arguments.allow_growth)
    )
    # The program has run, so whatever fails from here on, the status is its own.
    verdict = NOT_JUDGED
    try:
        report = read_report(folder, own, arguments.allow_growth)
        verdict = _growth_status(report)
        try:
            write_outputs(arguments, report)
        finally:
            print_report(report, sys.stderr)
    except WhyoomError as error:
        print_error(error)
    return exit_like(own.status or (verdict if arguments.fail_on_growth else 0))
