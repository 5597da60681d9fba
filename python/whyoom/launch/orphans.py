"""Ends what is left of a job whose launcher was killed. `whyoom.launch.watchdog` starts it."""

import contextlib
import os
import sys
import time

import psutil

from whyoom.launch.watchdog import JOB_VARIABLE

# These remove a dead job's semaphores and shared memory, and then end by themselves.
_JANITORS = ("multiprocessing.resource_tracker", "torch_shm_manager")
# A rank that has only just started gets this long to show that it is one.
_WATCH_SECONDS = 60
_POLL_SECONDS = 0.25


def _members(job: str) -> set[psutil.Process]:
    """One that has changed its title has lost its environment, and is found by its parent."""
    marked = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(JOB_VARIABLE) == job:
                marked.add(process)
    members = set(marked)
    for process in marked:
        with contextlib.suppress(psutil.Error):
            if process.parent() not in marked:
                members.update(process.children(recursive=True))
    return members


def _must_end(process: psutil.Process, session: int) -> bool:
    """A daemon, such as an uploader or a server, has left the session in order to live on."""
    if any(janitor in word for word in process.cmdline() for janitor in _JANITORS):
        return False
    return os.getsid(process.pid) == session or any(
        "libtorch" in mapping.path for mapping in process.memory_maps()
    )


def end_job(job: str, session: int) -> None:
    deadline = time.monotonic() + _WATCH_SECONDS
    # A second look, because a process has no environment in the middle of an exec.
    while time.monotonic() < deadline and (members := _members(job) or _members(job)):
        for process in members:
            with contextlib.suppress(psutil.Error, OSError):
                if _must_end(process, session):
                    process.kill()
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    end_job(sys.argv[1], int(sys.argv[2]))
