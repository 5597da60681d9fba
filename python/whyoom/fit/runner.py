"""A trial run: the program's first few steps, traced. src/probe/fit_run.h is the other side."""

import contextlib
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from whyoom.errors import WhyoomError
from whyoom.inject.environment import probe_environment
from whyoom.launch.metadata import Launch
from whyoom.launch.process import launch
from whyoom.launch.run_files import unrecorded_interpreters
from whyoom.launch.sandbox import Sandbox
from whyoom.simulator.gpus import Gpu, GpuSpec
from whyoom.simulator.job import SimulatedJob
from whyoom.simulator.summary import Simulated

# These remove a dead job's semaphores and shared memory, and then end by themselves.
_JANITORS = ("multiprocessing.resource_tracker", "torch_shm_manager")
# How many looks, a second apart, one process that is done waits for others that are not.
_PATIENCE = 60
_TAIL_BYTES = 4096


@dataclass(frozen=True)
class Trace:
    """All that is kept of a run. It had `gpu` only if it was `simulated`."""

    recordings: list[bytes]
    status: int
    output: str
    unrecorded: list[str]
    gpu: Gpu
    simulated: Simulated | None


class InterruptedRunError(Exception):
    """The user ended the program, whose status is the one argument."""


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _kill_tree(pid: int) -> None:
    """All are frozen first, so that none starts another or reports the death of its peers."""
    root = psutil.Process(pid)
    frozen: list[psutil.Process] = []
    found = [root]
    while found:
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.suspend()
        frozen += found
        found = [process for process in root.children(recursive=True) if process not in frozen]
    for process in reversed(frozen):
        with contextlib.suppress(psutil.Error):
            command = " ".join(process.cmdline())
            spared = process != root and any(janitor in command for janitor in _JANITORS)
            (process.resume if spared else process.kill)()


class _Stopper:
    """Ends the job once every process that makes steps has traced enough of them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._looks = 0
        self.stopped = False

    def _marked(self, state: str) -> set[int]:
        return {int(path.stem) for path in self._folder.glob(f"*.{state}")}

    def __call__(self, own: Launch) -> None:
        if self.stopped or not (traced := self._marked("traced")):
            return
        self._looks += 1
        stepping = any(map(_is_alive, self._marked("stepping")))
        if not stepping or own.pid in traced or self._looks > _PATIENCE:
            self.stopped = True
            _kill_tree(own.pid)


def _run(
    command: list[str], environment: Mapping[str, str], folder: Path, quiet: bool
) -> tuple[int, str]:
    """The program's status, or 0 if it was stopped; and if `quiet`, the last of its output."""
    log = folder / "output"
    if quiet:
        command = ["/bin/sh", "-c", 'exec "$@" </dev/null >"$0" 2>&1', str(log), *command]
    stopper = _Stopper(folder)
    own = launch(command, folder, environment, stopper)
    status = 0 if stopper.stopped else own.status or 0
    if status in (-signal.SIGINT, -signal.SIGTERM):
        raise InterruptedRunError(status)
    if not log.exists():
        return status, ""
    with log.open("rb") as output:
        output.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        return status, output.read().decode(errors="replace")


def trace_steps(
    command: list[str], gpus: GpuSpec, steps: int | None, *, simulate: bool, quiet: bool
) -> Trace:
    """A `quiet` program gets no input, and its output is not shown."""
    request = {"WHYOOM_FIT_BYTES": str(gpus.gpu.total_memory), "WHYOOM_FIT_STEPS": str(steps or 0)}
    with SimulatedJob(command, gpus, alone=True) if simulate else Sandbox() as job:
        contained = job.command if isinstance(job, SimulatedJob) else job.command(command)
        environment = job.environment(probe_environment(job.folder) | request)
        status, output = _run(contained, environment, job.folder, quiet)
        try:
            recordings = [path.read_bytes() for path in sorted(job.folder.glob("*.whyoom"))]
        except OSError as error:
            raise WhyoomError(f"cannot read the trace of the run: {error}") from error
        simulated = job.summary() if isinstance(job, SimulatedJob) else None
        return Trace(
            recordings, status, output, unrecorded_interpreters(job.folder), gpus.gpu, simulated
        )
