"""Passes the launcher's signals on to the program, each exactly once."""

import contextlib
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

_ignored_at_start: set[int] = set()


def keep_child_statuses() -> None:
    """The kernel discards them for a process that has inherited an ignored SIGCHLD."""
    if signal.signal(signal.SIGCHLD, signal.SIG_DFL) is signal.SIG_IGN:
        _ignored_at_start.add(signal.SIGCHLD)


class Relay:
    """Blocks the signals while it is open, and takes them one by one in `wait`.

    Ctrl-C and job schedulers signal the whole group, so the program has those already, and a
    second KeyboardInterrupt would break into its clean-up. An idle witness in the same group
    tells them from those sent to the launcher alone.
    """

    def __enter__(self) -> "Relay":
        self._original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        self._witness = self._start_witness()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stop_witness()
        while signal.sigtimedwait(_FORWARDED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, self._original_mask)

    def restore_for_program(self) -> None:
        """Between fork and exec: the signals as we ourselves were given them."""
        for number in _AWAITED:
            is_ignored = number in _ignored_at_start or signal.getsignal(number) is signal.SIG_IGN
            signal.signal(number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._original_mask)

    @staticmethod
    def _start_witness() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={"PATH": os.defpath}
        )

    def _stop_witness(self) -> None:
        with self._witness:
            self._witness.kill()

    def _reached_group(self, number: int) -> bool:
        """If the machine has no room for another witness, signals are passed on regardless."""
        time.sleep(_GROUP_DELIVERY_SECONDS)
        pending = None
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{self._witness.pid}/status").read_text()
            pending = re.search(r"ShdPnd:\s*(\w+)", status)
        self._stop_witness()
        with contextlib.suppress(OSError):
            self._witness = self._start_witness()
        return bool(pending and int(pending[1], 16) >> (number - 1) & 1)

    def wait(self, program: "subprocess.Popen[bytes]", seconds: float) -> int | None:
        """The program's status, or None if it runs on for longer."""
        deadline = time.monotonic() + seconds
        # SIGCHLD also comes each time that the program is stopped or continued.
        while (left := deadline - time.monotonic()) > 0:
            info = signal.sigtimedwait(_AWAITED, left)
            if info and info.si_signo in _FORWARDED and not self._reached_group(info.si_signo):
                with contextlib.suppress(PermissionError):
                    program.send_signal(info.si_signo)
            if program.poll() is not None:
                return program.returncode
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
