"""Passes the launcher's signals on to the program, each exactly once."""

import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path
from types import TracebackType

_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
_AWAITED = _FORWARDED | {signal.SIGCHLD}
_GROUP_DELIVERY_SECONDS = 0.05


class Relay:
    """Blocks the signals while it is open, and takes them one by one in `wait`.

    Ctrl-C and job schedulers signal the whole group, so the program has those already, and a
    second KeyboardInterrupt would break into its clean-up. An idle witness in the same group
    tells them from those sent to the launcher alone.
    """

    def __enter__(self) -> "Relay":
        self.original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self._witness = self._start_witness()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._witness.communicate()
        while signal.sigtimedwait(_FORWARDED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self.original_mask)

    @staticmethod
    def _start_witness() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={"PATH": os.defpath}
        )

    def _reached_group(self, number: int) -> bool:
        time.sleep(_GROUP_DELIVERY_SECONDS)
        status = Path(f"/proc/{self._witness.pid}/status").read_text()
        pending = re.search(r"ShdPnd:\s*(\w+)", status)
        self._witness.communicate()
        self._witness = self._start_witness()
        return bool(pending and int(pending[1], 16) >> (number - 1) & 1)

    def wait(self, pid: int, seconds: float) -> int | None:
        """The program's status as `subprocess` gives it, or None if it runs on for longer."""
        deadline = time.monotonic() + seconds
        # SIGCHLD also comes each time that the program is stopped or continued.
        while (left := deadline - time.monotonic()) > 0:
            info = signal.sigtimedwait(_AWAITED, left)
            if info and info.si_signo in _FORWARDED and not self._reached_group(info.si_signo):
                os.kill(pid, info.si_signo)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        return None


def exit_like(status: int) -> int:
    """Die of the signal that the program died of, so that whoever started us sees just that."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status
