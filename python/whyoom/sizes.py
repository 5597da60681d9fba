"""Sizes as people type and read them."""

import re

from whyoom.errors import WhyoomError

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(?:i?b?)|b|bytes?)?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Read `8GiB`, `8gb` or `8 G`. Units are binary, as on a GPU's box."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise WhyoomError(f"{text!r} is not a size: write it like 8GiB or 1.5GB")
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    size = float(match[1]) * 1024.0**power
    if not 1024 <= size < 2**60:
        raise WhyoomError(f"{text!r} is not a usable size: give a number and a unit, like 8GiB")
    return int(size)


def format_size(size: float) -> str:
    """Three significant figures at most: `76 KiB`, `1.25 GiB`."""
    power = 0
    while abs(size) >= 999.5 and power < len(_UNITS) - 1:
        size /= 1024
        power += 1
    return f"{size:.{2 if abs(size) < 1 else 3}g} {_UNITS[power]}" if power else f"{size:.0f} bytes"
