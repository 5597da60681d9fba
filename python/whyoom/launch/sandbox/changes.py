"""From the names that a run touched to the files that it wrote and deleted."""

import contextlib
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

# Byte code, and the shared memory and semaphores of a job that was killed.
_NO_RESULT = re.compile(r"/__pycache__/|^/dev/shm/(sem\.|psm_|torch_|nccl-|cuda\.shm\.|__KMP_)")


class Name(NamedTuple):
    # What the name shows now, and the user's file or folder behind that. Each is empty if none.
    real: str
    lower: str


def _is_file(path: str) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _files(real: str, path: str, skipped: Container[str]) -> Iterator[tuple[str, str]]:
    """The regular files at or under `real`, as named from `path`, but for skipped names below."""
    if _is_file(real):
        yield path, real
    elif not os.path.islink(real):
        with contextlib.suppress(OSError):
            for name in os.listdir(real):
                if (inner := os.path.join(path, name)) not in skipped:
                    yield from _files(os.path.join(real, name), inner, skipped)


def _is_unwritten(path: str, name: Name) -> bool:
    """A copy keeps the file's time until it is written."""
    if name.lower != path:
        return False
    now, before = os.stat(name.real), os.stat(path)
    return (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def list_changes(names: Mapping[str, Name], shared: Iterable[str]) -> dict[Path, Path | None]:
    skipped = {*names, *shared}
    found: dict[str, str | None] = {}
    for path, name in names.items():
        if name.lower != path:
            if os.path.realpath(path) == path:
                found |= {gone: None for gone, _ in _files(path, path, skipped)}
            found |= _files(name.lower, path, skipped)
        if _is_file(name.real) and not _is_unwritten(path, name):
            found[path] = name.real
    return {
        Path(path): Path(real) if real else None
        for path, real in sorted(found.items())
        if not _NO_RESULT.search(path)
    }
