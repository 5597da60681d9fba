"""One run of the program, with or without a patch. The user's files are not touched."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.fix.checksums import Checksums, take_checksums
from whyoom.fix.patch import Patch
from whyoom.inject.environment import probe_environment
from whyoom.launch.metadata import Launch
from whyoom.launch.sandbox import Sandbox
from whyoom.launch.sandbox.scratch import scratch_folder
from whyoom.launch.watchdog import die_with
from whyoom.report.load import read_report
from whyoom.report.model import ReportData

_POLL_SECONDS = 1.0
_CLEAN_UP_SECONDS = 10.0

# Given the report so far and the seconds that have passed.
Enough = Callable[[ReportData, float], bool]


@dataclass(frozen=True)
class TrialRun:
    report: ReportData
    # None if it was stopped.
    status: int | None
    seconds: float
    output: list[str]
    last_error: str
    # What was differentiated, in order, by process.
    values: dict[str, list[complex]]
    # By type and shape, the most tensors that got a gradient from one call.
    gradients: Counter[str]
    # What it left written or deleted.
    files: dict[Path, Checksums]
    # What else it may have written.
    unseen_writes: str | None = None

    @property
    def is_whole(self) -> bool:
        return self.status == 0


def _whole_lines(path: Path, ended: bool) -> list[str]:
    lines = path.read_bytes().decode(errors="replace").split("\n")
    return lines if ended and lines[-1] else lines[:-1]


def _notes(folder: Path, topic: str) -> dict[str, list[str]]:
    return {path.stem: _whole_lines(path, False) for path in folder.glob(f"*.{topic}")}


def _gradients(folder: Path) -> Counter[str]:
    most: Counter[str] = Counter()
    for lines in _notes(folder, "gradients").values():
        for line in filter(None, lines):
            most |= Counter(line.split("\t"))
    return most


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """As Ctrl-C would, so that the program cleans up; then whatever is left of it."""
    try:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_CLEAN_UP_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class Runner:
    command: list[str]
    limit: int | None
    # Called with the run's number and purpose as it begins, and then with the report so far.
    announce: Callable[[int, str], None]
    update: Callable[[ReportData, float], None]
    runs: int = 0

    def run(self, purpose: str, patch: Patch, enough: Enough, *, capped: bool = True) -> TrialRun:
        self.runs += 1
        self.announce(self.runs, purpose)
        with (
            scratch_folder(tempfile.gettempdir()) as name,
            Sandbox(writable=[folder := Path(name)]) as sandbox,
        ):
            try:
                process = self._start(sandbox, folder, patch, self.limit if capped else None)
            except OSError as error:
                raise WhyoomError(f"cannot run {self.command[0]}: {error.strerror}") from error
            try:
                return self._follow(sandbox, process, folder, enough)
            finally:
                _stop(process)

    def _start(
        self, sandbox: Sandbox, folder: Path, patch: Patch, limit: int | None
    ) -> "subprocess.Popen[bytes]":
        (folder / "sources").write_bytes(b"\0".join(map(os.fsencode, patch.changed)))
        for index, source in enumerate(patch.changed.values()):
            (folder / f"source-{index}").write_bytes(source.data)
        environment = {"PYTHONHASHSEED": "0"} | probe_environment(folder, limit)
        environment |= {"WHYOOM_TRIAL": os.fspath(folder), "PYTHONUNBUFFERED": "1"}
        environment |= patch.environment
        with open(folder / "output", "wb") as output, open(folder / "errors", "wb") as errors:
            return subprocess.Popen(
                sandbox.command(self.command),
                env=sandbox.environment(environment),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
                preexec_fn=functools.partial(die_with, os.getpid()),
            )

    def _follow(
        self, sandbox: Sandbox, process: "subprocess.Popen[bytes]", folder: Path, enough: Enough
    ) -> TrialRun:
        start = time.monotonic()
        launch = Launch.begin(self.command, Path.cwd(), process.pid)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                launch.end(process.wait(_POLL_SECONDS))
            report, seconds = read_report(folder, launch), time.monotonic() - start
            if launch.status is not None or enough(report, seconds):
                break
            self.update(report, seconds)
        # What a program prints or trains once it is interrupted is no result of its own.
        errors = [line for line in _whole_lines(folder / "errors", True) if line.strip()]
        output = _whole_lines(folder / "output", launch.status is not None)
        values, gradients = _notes(folder, "values"), _gradients(folder)
        _stop(process)
        times = sorted(float(line.split()[0]) for lines in values.values() for line in lines)
        return TrialRun(
            {**report, "recording": None},
            launch.status,
            seconds,
            output,
            errors[-1].strip() if errors else "",
            {name: [complex(line.split()[1]) for line in lines] for name, lines in values.items()},
            gradients,
            take_checksums(sandbox.changes(), times),
            sandbox.unseen_writes(),
        )
