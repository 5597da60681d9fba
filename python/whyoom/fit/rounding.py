"""Figures with no more digits than they deserve."""

import math
from collections.abc import Callable

from whyoom.fit.answer import Range
from whyoom.sizes import format_size


def _two_figures(number: float, rounding: Callable[[float], int] = round) -> float:
    unit = 10.0 ** (math.floor(math.log10(number)) - 1) if number > 0 else 1
    return rounding(number / unit) * unit


def rough(size: int, rounding: Callable[[float], int] = round) -> int:
    """Two significant figures in the unit that the size will be shown in."""
    unit = 1024 ** max((int(size * 1.025).bit_length() - 1) // 10, 0)
    return int(_two_figures(size / unit, rounding) * unit)


def span(sizes: Range) -> str:
    low, high = rough(sizes["low"], math.floor), rough(sizes["high"], math.ceil)
    return f"{format_size(low)} to {format_size(high)}"


def rough_step(step: int) -> str:
    return f"{_two_figures(step):,.0f}"
