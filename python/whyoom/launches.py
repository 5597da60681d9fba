"""What a launcher leaves in the run's folder: the command, and how it ended."""

import contextlib
import json
import socket
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from whyoom.errors import WhyoomError

_SUFFIX = ".launch"
# A launcher touches its file every second or so, which is all that another host can see of it.
_SILENCE_SECONDS = 60
_MACHINE_COUNTER = "/proc/vmstat"


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _process_identity(pid: int) -> str:
    """Tells a live process from a later one with its number. Empty if there is none."""
    fields = _read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return fields[19] if fields and fields[0] != "Z" else ""


def _oom_kills(counter: str) -> int | None:
    lines = (line.split() for line in _read(counter).splitlines())
    return next((int(words[1]) for words in lines if words[:1] == ["oom_kill"]), None)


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
    directory: str
    host: str
    pid: int
    identity: str
    oom_counter: str
    oom_kills: int | None
    status: int | None = None
    oom_killed: bool = False
    format: int = 1

    @classmethod
    def begin(cls, command: list[str], directory: Path, pid: int) -> "Launch":
        counter = _find_oom_counter()
        host, identity = socket.gethostname(), _process_identity(pid)
        return cls(command, str(directory), host, pid, identity, counter, _oom_kills(counter))

    def end(self, status: int) -> None:
        self.oom_killed = self._kills_went_up()
        self.status = status

    def _kills_went_up(self) -> bool:
        return self.oom_kills is not None and (_oom_kills(self.oom_counter) or 0) > self.oom_kills

    def _path(self, folder: Path) -> Path:
        return folder / f"{self.host}-{self.pid}{_SUFFIX}"

    def save(self, folder: Path) -> None:
        """The program must not suffer if the folder is gone or full. The probe reports that."""
        draft = self._path(folder).with_suffix(".part")
        with contextlib.suppress(OSError):
            draft.write_text(json.dumps(asdict(self)))
            draft.replace(self._path(folder))

    def is_running(self, folder: Path) -> bool:
        if self.status is not None:
            return False
        if self.host == socket.gethostname():
            return bool(self.identity) and _process_identity(self.pid) == self.identity
        return time.time() - self._path(folder).stat().st_mtime < _SILENCE_SECONDS

    def was_oom_killed(self) -> bool:
        """If the launcher died too, only its own cgroup's count still says anything."""
        unseen = self.status is None and self.host == socket.gethostname()
        own_count = self.oom_counter != _MACHINE_COUNTER
        return self.oom_killed or (unseen and own_count and self._kills_went_up())


def read_launches(folder: Path) -> list[Launch]:
    launches = []
    for path in sorted(folder.glob(f"*{_SUFFIX}")):
        try:
            launches.append(Launch(**json.loads(path.read_bytes())))
        except (OSError, ValueError, TypeError) as error:
            raise WhyoomError(f"cannot read {path}: it is damaged, or not from whyoom") from error
    return launches
