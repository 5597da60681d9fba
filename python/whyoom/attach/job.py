"""Attaches to a process and to all with PyTorch that it has started, and detaches again.

The processes answer in a folder inside the run's, and stay attached for as long as we hold the
lock on a folder in that. So they need no word from us to leave, and we may be killed at any time.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path

import psutil

from whyoom.attach.permissions import Owner
from whyoom.attach.targets import Target, examine, family, find_process, is_alive, why_no_target
from whyoom.attach.visit import Visit
from whyoom.errors import WhyoomError
from whyoom.launch.metadata import Launch
from whyoom.launch.run_dir import make_folder
from whyoom.launch.run_files import UNATTACHED

_SCAN_SECONDS = 2
_DETACH_SECONDS = 30
POLL_SECONDS = 0.05


def _first_target(root: psutil.Process) -> Target:
    targets = list(filter(None, map(examine, family(root))))
    for target in targets:
        if not target.refusal:
            return target
    pid = targets[0].process.pid if targets else root.pid
    reason = targets[0].refusal if targets else why_no_target(root)
    raise WhyoomError(f"cannot attach to process {pid}: {reason}")


def _describe(root: psutil.Process, first: Target) -> Launch:
    """It stands for this command, so the run counts as running for as long as we watch."""
    directory = None
    with contextlib.suppress(psutil.Error):
        directory = Path(first.process.cwd())
    return Launch.begin(root.cmdline(), directory, os.getpid())


class Job:
    def __init__(self, pid: int, wanted: Path | None) -> None:
        """A refusal that needs no trying leaves no folder behind."""
        self._root = find_process(pid)
        try:
            first = _first_target(self._root)
            self._owner, self.launch = Owner(first.process), _describe(self._root, first)
        except psutil.NoSuchProcess as error:
            raise WhyoomError(f"cannot attach to process {pid}: it has ended") from error
        self._is_new_folder = not (wanted and wanted.exists())
        try:
            with self._owner.rights():
                self.folder = make_folder(wanted)
                self._control = Path(tempfile.mkdtemp(prefix=".attach-", dir=self.folder)).resolve()
                (self._control / "lock").mkdir()
                self._lock = os.open(self._control / "lock", os.O_RDONLY | os.O_DIRECTORY)
        except WhyoomError as error:
            who = f" (the job writes there, as {self._owner.name})" * self._owner.is_another
            raise WhyoomError(f"{error}{who}") from error
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        self._visits: dict[psutil.Process, Visit] = {}
        # Those that may have been forked before their parent had the probe.
        self._elders: set[psutil.Process] = set()
        self._scan()
        self._first_visits = list(self._visits.values())

    @property
    def attached(self) -> list[psutil.Process]:
        return [process for process, visit in self._visits.items() if visit.is_attached]

    @property
    def is_starting(self) -> bool:
        """Whether one of those that were there at first has yet to answer."""
        return any(visit.is_waiting for visit in self._first_visits)

    @property
    def has_ended(self) -> bool:
        return not any(map(is_alive, self.attached))

    def cpu_seconds(self) -> float:
        total = 0.0
        for process in self.attached:
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    def _has_inherited(self, target: Target, parent: psutil.Process | None) -> bool:
        return target.forked and target.process not in self._elders and parent in self.attached

    def _scan(self) -> None:
        self._next_scan = time.monotonic() + _SCAN_SECONDS
        # Another host knows by this that we are still here.
        with self._owner.rights():
            self.launch.save(self.folder)
        for process in family(self._root):
            if process in self._visits or not (target := examine(process)):
                continue
            with contextlib.suppress(psutil.Error):
                if not self._has_inherited(target, process.parent()):
                    self._visits[process] = Visit(target, self._owner, self._control)

    def advance(self) -> None:
        """Looks for answers, and now and then for new processes."""
        if time.monotonic() >= self._next_scan:
            self._scan()
        for process, visit in self._visits.items():
            if visit.is_waiting:
                visit.advance()
                if visit.is_attached:
                    self._elders.update(family(process))

    def _failures(self) -> list[tuple[int, str]]:
        """A worker that has ended meanwhile is no loss."""
        return [
            (process.pid, visit.failure or "it had not answered yet")
            for process, visit in self._visits.items()
            if not visit.is_attached and is_alive(process)
        ]

    def first_failure(self) -> WhyoomError:
        pid, reason = next(iter(self._failures()), (self._root.pid, "it has ended"))
        return WhyoomError(f"cannot attach to process {pid}: {reason}")

    def detach(self) -> list[int]:
        """Returns the processes that are too busy to have left yet. They will by themselves."""
        with self._owner.rights(), contextlib.suppress(OSError):
            (self._control / "lock").rmdir()
        os.close(self._lock)
        for visit in self._visits.values():
            visit.withdraw()
        deadline = time.monotonic() + _DETACH_SECONDS
        while (busy := self._still_hooked()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        self.launch.detached = True
        notes = {pid: f"process {pid}: {reason}" for pid, reason in self._failures()}
        with self._owner.rights(), contextlib.suppress(OSError):
            shutil.rmtree(self._control, ignore_errors=True)
            self.launch.save(self.folder)
            for pid, note in notes.items() if self.attached else ():
                (self.folder / f"process-{pid}{UNATTACHED}").write_text(note)
        return busy

    def _still_hooked(self) -> list[int]:
        return [process.pid for process, visit in self._visits.items() if visit.has_hooks]

    def discard_folder(self) -> None:
        """After a failure to attach, so that the same command can be given again."""
        with self._owner.rights(), contextlib.suppress(OSError):
            self.launch.path(self.folder).unlink()
            if self._is_new_folder:
                self.folder.rmdir()
