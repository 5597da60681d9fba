"""The terminal, with colour only where it is wanted."""

import os
from typing import TextIO

from rich.console import Console


def open_console(stream: TextIO) -> Console:
    styled = stream.isatty() and not os.environ.get("NO_COLOR")
    return Console(
        file=stream,
        color_system="auto" if styled else None,
        force_terminal=stream.isatty(),
        force_jupyter=False,
        width=None if stream.isatty() else 100,
        markup=False,
        emoji=False,
        highlight=False,
    )
