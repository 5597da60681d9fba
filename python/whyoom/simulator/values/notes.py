"""Writes down each line that depended on an unknown value, at once, in a file for each process."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

MAX_NOTES = 200

_HERE = os.path.dirname(__file__) + os.sep
_libraries = __import__("_whyoom_libraries")
_TORCH = os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep
# These only pass a call on: what becomes of its value is decided further out.
_RELAYS = tuple(_TORCH + name for name in ("_tensor.py", "_ops.py", "overrides.py"))
_RELAY_FUNCTIONS = ("__torch_function__", "__torch_dispatch__")
_PRINTER = _TORCH + "_tensor_str.py"

_folder = ""
_written: set[str] = set()
_thread = threading.local()


def keep_in(folder: str) -> None:
    global _folder
    _folder = folder


def caller() -> FrameType | None:
    """The frame that asked PyTorch for what is being computed. Autograd's threads have none."""
    frame: FrameType | None = sys._getframe()
    while frame and (
        frame.f_code.co_filename.startswith((_HERE, *_RELAYS))
        or frame.f_code.co_name in _RELAY_FUNCTIONS
    ):
        frame = frame.f_back
    return frame


def is_generated(frame: FrameType | None) -> bool:
    """Whether it runs code that Inductor wrote."""
    return frame is not None and "extern_kernels" in frame.f_globals


def is_pytorchs(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_TORCH)


def is_users(frame: FrameType) -> bool:
    return not (_libraries.is_library(frame.f_code.co_filename) or is_generated(frame))


@contextmanager
def silence() -> Iterator[None]:
    """For a kernel's own reads, where its result is judged as a whole."""
    before = is_silent()
    _thread.silent = True
    try:
        yield
    finally:
        _thread.silent = before


def is_silent() -> bool:
    return getattr(_thread, "silent", False)


def note(what: str, frame: FrameType | None = None) -> None:
    """Blames the innermost line of the user's, and names the library's line if that is another."""
    frames = list(_outward(frame or caller()))
    if is_silent() or not frames or any(f.f_code.co_filename == _PRINTER for f in frames):
        return
    outside = next((f for f in frames if not is_pytorchs(f)), frames[0])
    blamed = next(filter(is_users, frames), outside)
    if outside is not blamed:
        inner = outside.f_code.co_filename
        what += f", in {_libraries.within_library(inner) or inner}:{outside.f_lineno}"
    file = blamed.f_code.co_filename
    _write(file if file.startswith("<") else os.path.abspath(file), blamed.f_lineno, what)


def note_failure(error: Exception) -> None:
    _write(None, None, f"no values were computed: {type(error).__name__}: {error}")


def _outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _write(file: str | None, line: int | None, what: str) -> None:
    row = json.dumps({"file": file, "line": line, "what": what})
    if row in _written or len(_written) >= MAX_NOTES:
        return
    path = os.path.join(_folder, f"unknown-values-{os.getpid()}.jsonl")
    with suppress(OSError), open(path, "a", encoding="ascii") as notes:
        notes.write(row + "\n")
        _written.add(row)
