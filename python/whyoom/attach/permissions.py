"""Who may attach to a process, and as whom its run's folder is written."""

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_FROM_THE_START = "start the job with `whyoom run`"


def status_field(pid: int, name: str) -> str:
    """From /proc/PID/status; empty if the process has gone."""
    with contextlib.suppress(OSError):
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
        if found := re.search(rf"^{name}:(.*)", text, re.MULTILINE):
            return found[1].strip()
    return ""


def why_not_permitted(process: psutil.Process, yama: Path = _YAMA) -> str:
    """The cause, and what to do about it."""
    pid, is_root = process.pid, os.geteuid() == 0
    sudo = f"run `sudo {shlex.quote(sys.executable)} -m whyoom attach {pid}`"
    scope = int(yama.read_text()) if yama.exists() else 0
    tracer = status_field(pid, "TracerPid")
    # Yama lets anyone read this, and an undumpable process does not.
    is_open = False
    with contextlib.suppress(OSError):
        is_open = bool(os.readlink(f"/proc/{pid}/exe"))
    if tracer not in ("", "0"):
        cause, cure = f"process {tracer} is tracing it already", "end that debugger or tracer"
    elif scope >= 3:
        cause, cure = "kernel.yama.ptrace_scope is 3, which forbids it to everyone", ""
    elif not is_root and process.uids().effective != os.geteuid():
        cause, cure = f"it belongs to the user {process.username()}", sudo
    elif scope and is_open and not is_root:
        cause, cure = f"kernel.yama.ptrace_scope is {scope}", sudo
    elif not is_open and not is_root:
        cause, cure = "it is undumpable, or has privileges that you lack", sudo
    else:
        cause = (
            "it is undumpable, or this container or a security module forbids that"
            if not is_open
            else "this container or a security module forbids it"
        )
        cure = "give the container the capability SYS_PTRACE (`docker run --cap-add SYS_PTRACE`)"
    advice = f"{cure}, or {_FROM_THE_START}" if cure else _FROM_THE_START
    return f"ptrace is not permitted, because {cause}; {advice}"


class Owner:
    """The user whom the job runs as. Its processes write the recordings, so root makes the folder
    as that user, and never writes there with more rights than theirs."""

    def __init__(self, process: psutil.Process) -> None:
        self.name = process.username()
        self.user = process.uids().effective
        self._group = process.gids().effective
        self._groups = [int(group) for group in status_field(process.pid, "Groups").split()]
        self.is_another = os.geteuid() == 0 and self.user != 0

    @contextlib.contextmanager
    def rights(self) -> Iterator[None]:
        if not self.is_another:
            yield
            return
        group, groups = os.getegid(), os.getgroups()
        try:
            os.setgroups(self._groups)
            os.setegid(self._group)
            os.seteuid(self.user)
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)
            os.setgroups(groups)

    def can_read(self, path: Path) -> bool:
        with self.rights():
            return os.access(path, os.R_OK, effective_ids=True)
