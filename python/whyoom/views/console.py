"""The terminal: colour only where it is wanted, and users' text kept as text."""

import os
import sys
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


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.expandtabs(4))


def print_error(error: Exception) -> None:
    print(f"whyoom: {printable(str(error))}", file=sys.stderr)
