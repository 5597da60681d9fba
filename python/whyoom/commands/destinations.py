"""The files that reports are written to. None may take the place of a file of the user's."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from whyoom.errors import WhyoomError

STDOUT = Path("/dev/stdout")
# Opening these by name would start again at the top of a log that they lead to.
_DESCRIPTORS = {STDOUT: 1, Path("/dev/stderr"): 2}
_NEVER_A_REPORT = {".py", ".ipynb", ".sh", ".whyoom", ".launch"}
# People write these by hand, so the suffix alone does not let us replace one.
_HAND_WRITTEN = {".md"}
_HEAD_BYTES = 1024
_LARGEST_REPORT = 256 << 20
_PAGE = re.compile(rb"\s*<!doctype html>.*<title>whyoom: ", re.DOTALL)
_TRACE = re.compile(
    rb'\{"displayTimeUnit": "ms", "traceEvents": \['
    rb'(\]\}|\{"ph": "M", "name": "process_name", "ts": \d+, "pid": 1, "tid": 1,)'
)
_MARKDOWN = b"<!-- whyoom diff -->"
_REPORT = re.compile(rb'\{\s*"format": \d+,')
_REPORT_PARTS = ("peak", "fit", "message", "snapshot", "diff")

# The files that only their suffix lets us replace, as they were before the program ran.
_claimed: dict[Path, tuple[int, ...]] = {}


def is_stream(path: Path) -> bool:
    return path in _DESCRIPTORS or path.is_char_device() or path.is_fifo()


def is_same_file(one: str | Path, other: str | Path) -> bool:
    """Neither has to exist, or even to be a possible name."""
    with contextlib.suppress(OSError):
        return os.path.samefile(one, other)
    with contextlib.suppress(OSError):
        return os.path.realpath(one) == os.path.realpath(other)
    return False


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_expendable(path: Path) -> bool:
    """Whether it is missing, empty or a report of ours, in any of the formats."""
    if not path.exists():
        return True
    if not path.is_file() or path.stat().st_size > _LARGEST_REPORT:
        return False
    with contextlib.suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if _REPORT.match(head):
            report = json.loads(head + file.read())
            return any(isinstance(report.get(part), dict) for part in _REPORT_PARTS)
        is_ours = _PAGE.match(head) or _TRACE.match(head) or head.startswith(_MARKDOWN)
        return not head or bool(is_ours)
    return False


def check_writable(path: Path | None) -> None:
    """Fail before a long run rather than after it."""
    if not path or path in _DESCRIPTORS:
        return
    if path.is_dir():
        raise WhyoomError(f"cannot write {path}: it is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise WhyoomError(f"cannot write {path}: it is read-only")
    if not path.exists() and not os.access(Path(os.path.realpath(path)).parent, os.W_OK):
        raise WhyoomError(f"cannot write {path}: its folder is missing or read-only")


def claim(path: Path, suffixes: Collection[str]) -> str | None:
    """Allow a report, in the format that has these suffixes, to be written; or say why not."""
    suffix = Path(os.path.realpath(path)).suffix.lower()
    if not path.exists() and suffix in _NEVER_A_REPORT:
        return f"a {suffix} file is not a report"
    if path.is_file() and suffix in suffixes and suffix not in _HAND_WRITTEN:
        _claimed[path] = _version(path)
    elif not _is_expendable(path):
        return "it exists, and is not a whyoom report"
    return None


def _overwrite(path: Path, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(data)
        file.truncate()


def _write_file(path: Path, data: bytes) -> None:
    """In place, which keeps its owner, mode and links, and the room to put the old bytes back."""
    if not (_is_expendable(path) or _claimed.get(path) == _version(path)):
        raise WhyoomError(f"will not write {path}: something else has written it meanwhile")
    earlier = path.read_bytes() if path.exists() else None
    try:
        _overwrite(path, data)
    except BaseException:
        with contextlib.suppress(OSError):
            if earlier is None:
                path.resolve().unlink()
            else:
                _overwrite(path, earlier)
        raise


def write_output(path: Path, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        if is_stream(path):
            with open(_DESCRIPTORS.get(path, path), "wb", closefd=path not in _DESCRIPTORS) as out:
                out.write(data)
        else:
            _write_file(path, data)
    except OSError as error:
        raise WhyoomError(f"cannot write {path}: {error.strerror}") from error
