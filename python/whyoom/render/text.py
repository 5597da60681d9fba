"""Users' text, kept as text in a terminal."""

import sys

from whyoom.secrets import mask_text


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.expandtabs(4))


def print_error(error: Exception) -> None:
    print(f"whyoom: {printable(mask_text(str(error)))}", file=sys.stderr)
