"""A trial run: the program's first few steps, traced. src/probe/trial.h is the other side."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

from whyoom.launcher import launch, probe_environment
from whyoom.launches import Launch

# These remove a dead job's semaphores and shared memory, and then end by themselves.
_JANITORS = (b"multiprocessing.resource_tracker", b"torch_shm_manager")
# How many looks, a second apart, one process that is done waits for others that are not.
_PATIENCE = 60


def _parents() -> Iterator[tuple[int, int]]:
    """Each live process, with its parent."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = stat.read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                yield int(stat.parent.name), int(parent)


def _kill_tree(root: int) -> None:
    """All are frozen first, so that none starts another or reports the death of its peers."""
    frozen: list[int] = []
    found = [root]
    while found:
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
        frozen += found
        found = [pid for pid, parent in _parents() if parent in frozen and pid not in frozen]
    for pid in reversed(frozen):
        with contextlib.suppress(OSError):
            command = Path(f"/proc/{pid}/cmdline").read_bytes()
            spared = pid != root and any(janitor in command for janitor in _JANITORS)
            os.kill(pid, signal.SIGCONT if spared else signal.SIGKILL)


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
        stepping = self._marked("stepping") & dict(_parents()).keys()
        if not stepping or own.pid in traced or self._looks > _PATIENCE:
            self.stopped = True
            _kill_tree(own.pid)


def run_trial(command: list[str], folder: Path, capacity: int, steps: int | None) -> int:
    """Returns the program's status, or 0 if it was stopped."""
    request = {"WHYOOM_FIT_BYTES": str(capacity), "WHYOOM_FIT_STEPS": str(steps or 0)}
    stopper = _Stopper(folder)
    own = launch(command, folder, probe_environment(folder) | request, stopper)
    return 0 if stopper.stopped else own.status or 0
