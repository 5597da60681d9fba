"""What a launcher leaves in the run's folder: the command, and how it ended."""

import contextlib
import json
import os
import re
import signal
import socket
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from whyoom.launch.run_files import Skipped, read_bounded, read_each
from whyoom.secrets import mask_command

_SUFFIX = ".launch"
# A launcher touches its file every second or so, which is all that another host can see of it.
_SILENCE_SECONDS = 60
_MACHINE_COUNTER = "/proc/vmstat"
_LARGEST_FILE = 16 << 20


def _read(path: str) -> str:
    try:
        return read_bounded(Path(path), _LARGEST_FILE).decode(errors="replace")
    except (OSError, ValueError):
        return ""


def _process_identity(pid: int) -> str:
    """Tells a live process from a later one with its number. Empty if there is none."""
    import psutil  # here, so that the program is started without waiting for it

    with contextlib.suppress(psutil.Error):
        booted, process = psutil.boot_time(), psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            # In ticks since the boot, which stay the same when the clock is set.
            return str(round((process.create_time() - booted) * os.sysconf("SC_CLK_TCK")))
    return ""


def _oom_kills(counter: str) -> int | None:
    found = re.search(r"^oom_kill (\d+)$", _read(counter), re.MULTILINE)
    return int(found[1]) if found else None


def _find_oom_counter() -> str:
    """The file that counts the kernel's out-of-memory kills: this cgroup's, or the machine's."""
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        files = {"": "{}/memory.events", "memory": "/memory{}/memory.oom_control"}
        counter = "/sys/fs/cgroup" + files.get(controllers, "").format(group)
        if _oom_kills(counter) is not None:
            return counter
    return _MACHINE_COUNTER


@dataclass
class Launch:
    command: list[str]
    directory: str | None
    host: str
    pid: int
    identity: str
    oom_counter: str
    oom_kills: int | None
    status: int | None = None
    oom_killed: bool = False
    format: int = 1
    detached: bool = False  # `whyoom attach` has let the job go on alone

    def __post_init__(self) -> None:
        self.command = mask_command(self.command)

    @classmethod
    def begin(cls, command: list[str], directory: Path | None, pid: int) -> "Launch":
        counter = _find_oom_counter()
        host, identity = socket.gethostname(), _process_identity(pid)
        place = str(directory) if directory else None
        return cls(command, place, host, pid, identity, counter, _oom_kills(counter))

    def end(self, status: int) -> None:
        self.oom_killed = self._kills_went_up()
        self.status = status

    def _kills_went_up(self) -> bool:
        return self.oom_kills is not None and (_oom_kills(self.oom_counter) or 0) > self.oom_kills

    def path(self, folder: Path) -> Path:
        return folder / f"{self.host}-{self.pid}{_SUFFIX}"

    def save(self, folder: Path) -> None:
        """The program must not suffer if the folder is gone or full. The probe reports that."""
        draft = self.path(folder).with_suffix(".part")
        with contextlib.suppress(OSError):
            draft.write_text(json.dumps(asdict(self)))
            draft.replace(self.path(folder))

    def is_running(self, folder: Path) -> bool:
        if self.status is not None or self.detached:
            return False
        if self.host == socket.gethostname():
            return bool(self.identity) and _process_identity(self.pid) == self.identity
        with contextlib.suppress(OSError, ValueError):
            return time.time() - self.path(folder).stat().st_mtime < _SILENCE_SECONDS
        return False

    def was_oom_killed(self) -> bool:
        """If the launcher died too, only its own cgroup's count still says anything."""
        unseen = self.status is None and self.host == socket.gethostname()
        own_count = self.oom_counter != _MACHINE_COUNTER
        return self.oom_killed or (unseen and own_count and self._kills_went_up())


def _read_launch(path: Path) -> Launch:
    """Keys that a later version has added are passed over."""
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        saved = json.loads(read_bounded(path, _LARGEST_FILE))
        types: dict[str, Any] = {
            field.name: list if field.name == "command" else field.type for field in fields(Launch)
        }
        if all(isinstance(saved[name], kind) for name, kind in types.items() if name in saved):
            launch = Launch(**{name: saved[name] for name in types if name in saved})
            if 0 < launch.pid < 2**31 and -signal.NSIG < (launch.status or 0) < 256:
                return launch
    raise ValueError("it is damaged, or not from whyoom")


def read_launches(folder: Path, skipped: list[Skipped] | None = None) -> list[Launch]:
    paths = list(folder.glob(f"*{_SUFFIX}"))
    return list(read_each(paths, _read_launch, [] if skipped is None else skipped).values())
