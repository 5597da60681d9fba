"""A measured change for a program that does not fit, as the JSON of `fix` and `fit` has it."""

from typing import TypedDict


class Option(TypedDict):
    change: str
    peak: int
    same_results: bool | None  # None if they could not be compared
    fits: bool
    time: float | None  # how much longer a step takes: 0.3 is 30%
    is_patch: bool
