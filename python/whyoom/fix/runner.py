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
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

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
from whyoom.simulator.gpus import GpuSpec
from whyoom.simulator.job import SimulatedJob

_POLL_SECONDS = 1.0
_CLEAN_UP_SECONDS = 10.0

# Given the report so far and the seconds that have passed.
Enough = Callable[[ReportData, float], bool]


class Device(NamedTuple):
    """What a run has to fit in. With neither, that is the machine as it is."""

    limit: int | None = None
    gpus: GpuSpec | None = None


class Update(NamedTuple):
    """One step of an optimizer. The last two are sums of norms, and 0 where not measured."""

    seconds: float
    loss: float
    gradients: float
    buffers: float


@dataclass(frozen=True)
class Watch:
    """For a run whose updates are noted."""

    # Given the updates, the backward passes and the seconds so far.
    is_enough: Callable[[int, int, float], bool]
    # The run is stopped after this one, unless it is 0.
    last_update: int = 0
    profiled: Literal["cpu", "gpu"] | None = None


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
    # These two are by process, and only of a run with a `Watch`.
    updates: dict[str, list[Update]] = field(default_factory=dict)
    profiles: list[bytes] = field(default_factory=list)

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


def _updates(folder: Path) -> dict[str, list[Update]]:
    return {
        name: [Update(*map(float, line.split())) for line in lines]
        for name, lines in _notes(folder, "updates").items()
    }


def _has_shown(watch: Watch, folder: Path, seconds: float) -> bool:
    updates, backwards = (
        max(map(len, _notes(folder, topic).values()), default=0) for topic in ("updates", "values")
    )
    return watch.is_enough(updates, backwards, seconds)


def _environment(
    folder: Path, patch: Patch, limit: int | None, watch: Watch | None
) -> dict[str, str]:
    (folder / "sources").write_bytes(b"\0".join(map(os.fsencode, patch.changed)))
    for index, source in enumerate(patch.changed.values()):
        (folder / f"source-{index}").write_bytes(source.data)
    environment = {"PYTHONHASHSEED": "0"} | probe_environment(folder, limit)
    environment |= {"WHYOOM_TRIAL": os.fspath(folder), "PYTHONUNBUFFERED": "1"}
    if watch:
        environment["WHYOOM_UPDATES"] = str(watch.last_update)
    if watch and watch.profiled:
        # The compiler would trace the profiler's calls.
        environment |= {"WHYOOM_PROFILE": watch.profiled, "TORCHDYNAMO_DISABLE": "1"}
    return environment | patch.environment


def _prepare_child(parent: int) -> None:
    """A shell's background job ignores Ctrl-C, and a run has to obey ours."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    die_with(parent)


def _start(
    command: list[str], environment: dict[str, str], folder: Path
) -> "subprocess.Popen[bytes]":
    with open(folder / "output", "wb") as output, open(folder / "errors", "wb") as errors:
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
            preexec_fn=functools.partial(_prepare_child, os.getpid()),
        )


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
    gpus: GpuSpec | None = None
    runs: int = 0

    def run(self, purpose: str, patch: Patch, enough: Enough, *, capped: bool = True) -> TrialRun:
        return self._run(purpose, patch, Device(self.limit if capped else None, self.gpus), enough)

    def watch(self, purpose: str, patch: Patch, device: Device, watch: Watch) -> TrialRun:
        return self._run(purpose, patch, device, watch)

    def _run(self, purpose: str, patch: Patch, device: Device, until: Enough | Watch) -> TrialRun:
        self.runs += 1
        self.announce(self.runs, purpose)
        command = patch.command or self.command
        watch = until if isinstance(until, Watch) else None
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(scratch_folder(tempfile.gettempdir())))
            environment = _environment(folder, patch, device.limit, watch)
            job = device.gpus and stack.enter_context(
                SimulatedJob(command, device.gpus, alone=True, writable=[folder])
            )
            sandbox = job.sandbox if job else stack.enter_context(Sandbox(writable=[folder]))
            contained = job.command if job else sandbox.command(command)
            try:
                process = _start(contained, (job or sandbox).environment(environment), folder)
            except OSError as error:
                raise WhyoomError(f"cannot run {command[0]}: {error.strerror}") from error
            stack.callback(_stop, process)
            trial = self._follow(sandbox, process, folder, until)
            if not job:
                return trial
            # What a simulated GPU computes means nothing, so none of it may be compared.
            report: ReportData = {**trial.report, "simulated": job.summary()}
            return replace(trial, report=report, output=[], values={}, files={})

    def _follow(
        self,
        sandbox: Sandbox,
        process: "subprocess.Popen[bytes]",
        folder: Path,
        until: Enough | Watch,
    ) -> TrialRun:
        start = time.monotonic()
        launch = Launch.begin(self.command, Path.cwd(), process.pid)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                launch.end(process.wait(_POLL_SECONDS))
            report, seconds = read_report(folder, launch), time.monotonic() - start
            if launch.status is not None or (
                _has_shown(until, folder, seconds)
                if isinstance(until, Watch)
                else until(report, seconds)
            ):
                break
            self.update(report, seconds)
        # What a program prints or trains once it is interrupted is no result of its own.
        errors = [line for line in _whole_lines(folder / "errors", True) if line.strip()]
        output = _whole_lines(folder / "output", launch.status is not None)
        values, gradients = _notes(folder, "values"), _gradients(folder)
        updates = _updates(folder)
        _stop(process)
        times = sorted(float(line.split()[0]) for lines in values.values() for line in lines)
        return TrialRun(
            {**report, "recording": None},
            None if _notes(folder, "stopped") else launch.status,
            seconds,
            output,
            errors[-1].strip() if errors else "",
            {name: [complex(line.split()[1]) for line in lines] for name, lines in values.items()},
            gradients,
            take_checksums(sandbox.changes(), times),
            sandbox.unseen_writes(),
            updates,
            [path.read_bytes() for path in sorted(folder.glob("*.profile"))],
        )
