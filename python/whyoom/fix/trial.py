"""One run of the program, with or without a patch. The user's files are not touched."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.fix.patch import Patch
from whyoom.launcher import probe_environment
from whyoom.launches import Launch
from whyoom.reports import Report, read_report

_POLL_SECONDS = 1.0
_CLEAN_UP_SECONDS = 10.0

# Given the report so far and the seconds that have passed.
Enough = Callable[[Report, float], bool]


@dataclass(frozen=True)
class Trial:
    report: Report
    # None if it was stopped.
    status: int | None
    seconds: float
    output: list[str]
    last_error: str
    # What was differentiated, in order, by process.
    values: dict[str, list[complex]]

    @property
    def is_whole(self) -> bool:
        return self.status == 0


def _whole_lines(path: Path, ended: bool) -> list[str]:
    lines = path.read_bytes().decode(errors="replace").split("\n")
    return lines if ended and lines[-1] else lines[:-1]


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
    scratch: Path
    # Called with the run's number and purpose as it begins, and then with the report so far.
    announce: Callable[[int, str], None]
    update: Callable[[Report, float], None]
    runs: int = 0

    def run(self, purpose: str, patch: Patch, enough: Enough) -> Trial:
        self.runs += 1
        self.announce(self.runs, purpose)
        folder = self.scratch / str(self.runs)
        try:
            process = self._start(folder, patch)
        except OSError as error:
            raise WhyoomError(f"cannot run {self.command[0]}: {error.strerror}") from error
        try:
            return self._follow(process, folder, enough)
        finally:
            _stop(process)

    def _start(self, folder: Path, patch: Patch) -> "subprocess.Popen[bytes]":
        (folder / "values").mkdir(parents=True)
        for path, source in patch.changed.items():
            copy = folder / "sources" / path.relative_to(path.anchor)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.data)
        environment = {"PYTHONHASHSEED": "0"} | probe_environment(folder, self.limit)
        environment |= {"WHYOOM_TRIAL": os.fspath(folder), "PYTHONUNBUFFERED": "1"}
        with open(folder / "output", "wb") as output, open(folder / "errors", "wb") as errors:
            return subprocess.Popen(
                self.command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )

    def _follow(self, process: "subprocess.Popen[bytes]", folder: Path, enough: Enough) -> Trial:
        start = time.monotonic()
        launch = Launch.begin(self.command, Path.cwd(), process.pid)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                launch.end(process.wait(_POLL_SECONDS))
            report, seconds = read_report(folder, launch), time.monotonic() - start
            if launch.status is not None or enough(report, seconds):
                break
            self.update(report, seconds)
        errors = [line for line in _whole_lines(folder / "errors", True) if line.strip()]
        return Trial(
            report | {"recording": None},
            launch.status,
            seconds,
            _whole_lines(folder / "output", launch.status is not None),
            errors[-1].strip() if errors else "",
            {
                path.name: [complex(line) for line in _whole_lines(path, False)]
                for path in (folder / "values").iterdir()
            },
        )
