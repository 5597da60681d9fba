"""One process, from the first request until it has answered and left again."""

import contextlib
import os
import time
from pathlib import Path

import psutil

from whyoom.attach import injection
from whyoom.attach.permissions import Owner
from whyoom.attach.targets import Target, is_alive
from whyoom.errors import WhyoomError
from whyoom.inject.environment import probe_file
from whyoom.launch.run_files import read_bounded

# When to ask, in seconds. A request may come just as the main thread falls asleep.
_ATTEMPTS = (0, 1, 4, 12)
_PATIENCE_SECONDS = 30
_LONGEST_ANSWER = 1 << 16


def _sees(process: psutil.Process, path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.samefile(f"/proc/{process.pid}/root{path}")
    return False


class Visit:
    def __init__(self, target: Target, owner: Owner, control: Path) -> None:
        self.target = target
        self.failure = target.refusal
        self.is_attached = False
        self._owner = owner
        self._answer = control / str(target.process.pid)
        self._script = self._answer.with_suffix(".py")
        self._source = injection.agent_source(target, control.parent, self._answer)
        self._began = time.monotonic()
        self._attempts = 0

    @property
    def is_waiting(self) -> bool:
        return not (self.is_attached or self.failure)

    @property
    def has_hooks(self) -> bool:
        return not self.failure and self._answer.exists() and is_alive(self.target.process)

    def advance(self) -> None:
        try:
            if self.is_waiting:
                self._advance()
        except WhyoomError as error:
            self.failure = str(error)
        except psutil.NoSuchProcess:
            self.failure = "it has ended"

    def _advance(self) -> None:
        waited = time.monotonic() - self._began
        if self._answer.exists() and (text := self._read_answer()).endswith("\n"):
            self.failure = text.strip() or None
            self.is_attached = not self.failure
        elif not is_alive(self.target.process):
            raise WhyoomError("it has ended")
        elif self._answer.exists():
            return
        elif waited > _PATIENCE_SECONDS:
            raise WhyoomError(
                f"it did not answer in {_PATIENCE_SECONDS} s: it is in one long call of native "
                "code, or stuck; try again when it has moved on"
            )
        elif self._attempts < len(_ATTEMPTS) and waited >= _ATTEMPTS[self._attempts]:
            self._ask()
            self._attempts += 1

    def _read_answer(self) -> str:
        with contextlib.suppress(OSError, ValueError):
            return read_bounded(self._answer, _LONGEST_ANSWER).decode(errors="replace")
        return ""

    def _check_files(self) -> None:
        process = self.target.process
        if process.uids().effective != self._owner.user:
            raise WhyoomError("it runs as another user than the rest; attach to it by itself")
        for path in Path(probe_file()), injection.AGENT, self._answer.parents[1]:
            if not _sees(process, path):
                raise WhyoomError(
                    f"it cannot see {path}, as happens in a container; run whyoom in there"
                )
            if not self._owner.can_read(path):
                raise WhyoomError(
                    f"it runs as {self._owner.name}, who may not read {path}; put that elsewhere"
                )

    def _ask(self) -> None:
        if not self._attempts:
            self._check_files()
        if injection.remote_exec and not self._attempts:
            with self._owner.rights():
                self._script.write_text(injection.remote_script(self._source))
            injection.ask_python(self.target, self._script)
        elif injection.can_inject() or not injection.remote_exec:
            injection.inject(self.target, self._source)

    def withdraw(self) -> None:
        if os.path.exists(self._script) and is_alive(self.target.process):
            injection.withdraw(self.target)
