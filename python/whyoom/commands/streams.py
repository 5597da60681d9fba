"""The command's standard streams, which may be closed, broken or unable to show a character."""

import io
import os
import sys
from typing import Any


class _LossyFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def prepare_streams() -> None:
    """After this a write to stderr cannot fail, and no file of ours gets a standard descriptor."""
    # What stands in for a closed one is not inherited, so a program finds it closed.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(_LossyFile(2, "w", closefd=False)),
        encoding=sys.stderr.encoding if sys.stderr else None,
        errors="backslashreplace",
        line_buffering=True,
    )
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon_stdout() -> None:
    """Python would try once more at exit to write what is left, and replace our status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
