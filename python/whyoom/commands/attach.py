"""`whyoom attach`: report on a job that was started without whyoom."""

import argparse
import contextlib
import math
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from whyoom.attach.job import POLL_SECONDS, Job
from whyoom.attach.watching import Patience
from whyoom.commands.options import Commands, add_command
from whyoom.commands.outputs import add_report_arguments, write_outputs
from whyoom.fix.likely import add_likely_patches
from whyoom.render.holdings import print_holdings
from whyoom.render.terminal import print_report
from whyoom.report.load import Report, read_report

_LOOK_SECONDS = 0.5
# It reads the recordings no more often than takes this share of the time.
_DUTY = 0.05


def _pid(text: str) -> int:
    if not (text.strip().isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not one process's number; `pgrep -af python` lists the running Pythons"
        )
    return int(text)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(text.strip().removesuffix("s"))) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "attach",
        "Say what holds the memory of a job that is already running.",
        "whyoom attach 4242",
        "whyoom attach --seconds 0 4242",
        "whyoom attach --seconds 600 --html report.html $(pgrep -o -f torchrun)",
    )
    parser.add_argument(
        "--seconds",
        type=_seconds,
        metavar="N",
        help="watch for this long, and not until growth can be judged",
    )
    parser.add_argument(
        "-o", dest="folder", type=Path, metavar="DIR", help="record here, not under whyoom-runs"
    )
    add_report_arguments(parser)
    parser.add_argument("pid", type=_pid, metavar="PID", help="a Python, or its launcher")
    parser.set_defaults(handler=_attach)


@contextlib.contextmanager
def _requests_to_end() -> Iterator[list[int]]:
    """The signals that have come. Outside of this they end us, which the job survives too."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    before = [signal.signal(n, lambda number, _: received.append(number)) for n in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _read(job: Job, arguments: argparse.Namespace) -> Report:
    return read_report(job.folder, job.launch, arguments.allow_growth)


def _watch(job: Job, arguments: argparse.Namespace, signals: list[int]) -> None:
    seconds = arguments.seconds
    if seconds != 0:
        until = "until growth can be judged" if seconds is None else f"for {seconds:g} s"
        who = (
            f"{len(job.attached)} processes"
            if job.attached[1:]
            else f"process {job.attached[0].pid}"
        )
        print(f"whyoom: watching {who} {until}; Ctrl-C reports now", file=sys.stderr)
    patience, began, next_look = Patience(), time.monotonic(), 0.0
    while not (signals or job.has_ended):
        watched = time.monotonic() - began
        if seconds is not None and watched >= seconds:
            return
        if seconds is None and watched >= next_look:
            if patience.is_enough(_read(job, arguments), watched, job.cpu_seconds()):
                return
            next_look = watched + max(_LOOK_SECONDS, (time.monotonic() - began - watched) / _DUTY)
        time.sleep(POLL_SECONDS)
        job.advance()


def _attach(arguments: argparse.Namespace) -> int:
    job = Job(arguments.pid, arguments.folder)
    try:
        with _requests_to_end() as signals:
            job.advance()
            while job.is_starting and not signals:
                time.sleep(POLL_SECONDS)
                job.advance()
            if job.attached:
                print_holdings(_read(job, arguments), sys.stdout)
                sys.stdout.flush()
                _watch(job, arguments, signals)
    finally:
        busy = job.detach()
    if not job.attached:
        job.discard_folder()
        raise job.first_failure()
    report = add_likely_patches(_read(job, arguments))
    try:
        write_outputs(arguments, report)
    finally:
        print_report(report, sys.stdout)
        sys.stdout.flush()
    if report["end"]["how"] == "detached" and not busy:
        print("whyoom: detached; the job goes on", file=sys.stderr)
    for pid in busy:
        print(f"whyoom: process {pid} is in a long call, and detaches after it", file=sys.stderr)
    return 0
