"""A trial run: the program's first few steps, traced. src/probe/trial.h is the other side."""

import contextlib
from pathlib import Path

import psutil

from whyoom.inject.environment import probe_environment
from whyoom.launch.metadata import Launch
from whyoom.launch.process import launch
from whyoom.launch.sandbox import Sandbox

# These remove a dead job's semaphores and shared memory, and then end by themselves.
_JANITORS = ("multiprocessing.resource_tracker", "torch_shm_manager")
# How many looks, a second apart, one process that is done waits for others that are not.
_PATIENCE = 60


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


def run_trial(command: list[str], sandbox: Sandbox, capacity: int, steps: int | None) -> int:
    """Records into the sandbox's folder. Returns the program's status, or 0 if it was stopped."""
    request = {"WHYOOM_FIT_BYTES": str(capacity), "WHYOOM_FIT_STEPS": str(steps or 0)}
    environment = sandbox.environment(probe_environment(sandbox.folder) | request)
    stopper = _Stopper(sandbox.folder)
    own = launch(sandbox.command(command), sandbox.folder, environment, stopper)
    return 0 if stopper.stopped else own.status or 0
