"""Sees to it that a job does not outlive a launcher that is killed, holding on to its GPU."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator

JOB_VARIABLE = "WHYOOM_JOB"
_PR_SET_PDEATHSIG = 1


def die_with(parent: int) -> None:
    """For a new process, between fork and exec."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def watchdog() -> Iterator[dict[str, str]]:
    """Yields variables for the job's environment, by which its processes are found if we die.

    A shell waits for the end of a pipe from us, and only then starts a Python. It has a session
    of its own, so that it survives a kill of our group, as torchrun's ranks do.
    """
    job = os.urandom(8).hex()
    clean_up = [sys.executable, "-m", "whyoom.launch.orphans", job, str(os.getsid(0))]
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read line; exec "$@"', "whyoom-watchdog", *clean_up],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    ) as shell:
        yield {JOB_VARIABLE: job}
        shell.kill()
