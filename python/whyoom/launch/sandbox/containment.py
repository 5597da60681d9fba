"""The life of one sandbox: its scratch area, its supervisor, and the job's way in."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from whyoom import _engine
from whyoom.errors import WhyoomError
from whyoom.launch.sandbox.caches import find_caches
from whyoom.launch.sandbox.changes import Name, list_changes
from whyoom.launch.sandbox.scratch import scratch_folder
from whyoom.launch.sandbox.trackers import switch_trackers_off
from whyoom.sizes import parse_size

_PROGRAM = os.fspath(Path(_engine.__file__).with_name("whyoom-sandbox"))
_UNCONTAINED = "WHYOOM_UNCONTAINED"
_COPY_LIMIT = "WHYOOM_COPY_LIMIT"
_DEFAULT_COPY_LIMIT = "512MiB"
_SHARED_MEMORY = "/dev/shm"


def _is_contained() -> bool:
    return os.environ.get(_UNCONTAINED) != "1"


def describe_limits() -> str:
    """What to tell the user before the first trial run."""
    if not _is_contained():
        return f"{_UNCONTAINED} is set, so the program will write, move and delete your real files."
    return (
        "The program's changes to files are thrown away, except in download and compile caches. "
        "What it does over the network or through other services (uploads, databases) is real."
    )


@functools.cache
def _warn_once(path: Path) -> None:
    with contextlib.suppress(OSError):
        print(
            f"whyoom: {os.fspath(path)!r} is too large to copy, so the trial run could read it but "
            f"not change it. To allow the copy, raise {_COPY_LIMIT} (as in {_COPY_LIMIT}=20GiB).",
            file=sys.stderr,
        )


def _read_words(stream: IO[bytes]) -> Iterator[str]:
    rest = b""
    while chunk := os.read(stream.fileno(), 1 << 16):
        *words, rest = (rest + chunk).split(b"\0")
        yield from map(os.fsdecode, words)


class Sandbox:
    """Runs commands, one at a time, over a scratch area that is removed on leaving the block.

    `writable` are our own folders, which are written for real. So is `folder`, which goes with the
    scratch area, even if we are killed.
    """

    def __init__(self, writable: Iterable[Path] = ()) -> None:
        self._shared = [os.path.realpath(folder) for folder in writable]
        self._supervisor: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Sandbox":
        with contextlib.ExitStack() as stack:
            try:
                disk = stack.enter_context(scratch_folder(tempfile.gettempdir()))
                self.folder = Path(disk, "whyoom")
                self.folder.mkdir()
                if _is_contained():
                    self._start(stack, disk)
            except OSError as error:
                raise WhyoomError(f"cannot prepare a trial run: {error}") from error
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack, contextlib.suppress(WhyoomError):
            for path in self.uncopied():
                _warn_once(path)

    def _start(self, stack: contextlib.ExitStack, disk: str) -> None:
        limit = parse_size(os.environ.get(_COPY_LIMIT) or _DEFAULT_COPY_LIMIT)
        memory = disk
        if os.access(_SHARED_MEMORY, os.W_OK):
            memory = stack.enter_context(scratch_folder(_SHARED_MEMORY))
        self._shared += find_caches(os.environ)
        # In a session of its own it outlives us, however we die, to end the job and clean up.
        self._supervisor = subprocess.Popen(
            [_PROGRAM, "supervise", str(limit), disk, memory, *self._shared],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        stack.enter_context(self._supervisor)
        assert self._supervisor.stdout
        self._words = _read_words(self._supervisor.stdout)
        self._word()
        check = subprocess.run(self.command([]), capture_output=True, text=True, errors="replace")
        if check.returncode:
            reason = check.stderr.strip().removeprefix("whyoom: ") or "ptrace or seccomp is off"
            raise WhyoomError(
                f"the program was not run, since its files cannot be protected here ({reason}); "
                f"to run it on your real files, set {_UNCONTAINED}=1"
            )

    def command(self, command: Sequence[str]) -> list[str]:
        """What to start instead. It becomes the command, and all that it starts ends with it."""
        if not self._supervisor:
            return list(command)
        return [_PROGRAM, "run", str(self._supervisor.pid), *command]

    def environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        return switch_trackers_off(environment)

    def changes(self) -> dict[Path, Path | None]:
        """Where the bytes are of each regular file that the run wrote; None if it deleted one.

        A job that is still running is killed first.
        """
        return list_changes(self._ask()[0], self._shared)

    def uncopied(self) -> list[Path]:
        """The files that the run opened for writing, but that were too large to copy."""
        return self._ask()[1]

    def unseen_writes(self) -> str | None:
        """Which writes are missing from `changes()`, if any are."""
        if not self._supervisor:
            return f"any file, since {_UNCONTAINED} is set"
        return next((f"{path}, which is too large to copy" for path in self.uncopied()), None)

    def _ask(self) -> tuple[dict[str, Name], list[Path]]:
        if not self._supervisor or not self._supervisor.stdin:
            return {}, []
        with contextlib.suppress(BrokenPipeError):
            self._supervisor.stdin.write(b"?")
        names = {path: Name(self._word(), self._word()) for path in iter(self._word, "")}
        return names, [Path(path) for path in iter(self._word, "")]

    def _word(self) -> str:
        word = next(self._words, None)
        if word is None:
            raise WhyoomError("the trial run's supervisor was killed, and the program with it")
        return word
