"""The last error of a notebook, which keeps every frame that it passed through."""

import contextlib
import gc
import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

_REMEMBERED = ("last_type", "last_value", "last_exc", "last_traceback")


def _errors() -> list[BaseException]:
    """The last error, and all that it was raised from or gathers."""
    errors: dict[int, BaseException] = {}
    pending = [getattr(sys, "last_value", None)]
    while pending:
        error = pending.pop()
        if isinstance(error, BaseException) and id(error) not in errors:
            errors[id(error)] = error
            members = getattr(error, "exceptions", None)
            pending += [error.__cause__, error.__context__]
            pending += members if isinstance(members, tuple) else ()
    return list(errors.values())


def failed_frames() -> Iterator[tuple[FrameType, int]]:
    """Each with the line at which it failed, innermost first."""
    tracebacks = [getattr(sys, "last_traceback", None)]
    for start in tracebacks + [error.__traceback__ for error in _errors()]:
        yield from reversed(list(traceback.walk_tb(start)))


def forget_failure(shell: Any) -> None:
    """IPython and its formatters have references of their own, so the frames are emptied too."""
    for frame in [frame for frame, _ in failed_frames()]:
        with contextlib.suppress(RuntimeError):  # it is still running
            frame.clear()
            # Before Python 3.13 a frame keeps a copy of its variables until it is asked again.
            frame.f_locals  # noqa: B018
    for error in _errors():
        error.__traceback__ = None
    for name in _REMEMBERED:
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = None
    gc.collect()
