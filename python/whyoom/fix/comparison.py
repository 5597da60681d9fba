"""Whether a patched run computed and printed what the unpatched one did."""

import cmath
import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from whyoom.fix.trial import Trial

# Rounding in single precision; and what no reordering of sums amounts to while runs still agree.
_ROUNDING = 1e-6
_BEYOND_NOISE = 1e-3
_Item = TypeVar("_Item")


class Outcome(enum.Enum):
    SAME = "same"
    DIFFERENT = "different"
    NOT_COMPARABLE = "not-comparable"
    NONE = "none"


@dataclass(frozen=True)
class Comparison:
    outcome: Outcome
    compared: int
    # The first difference.
    detail: str | None = None


def _close(first: complex, second: complex, tolerance: float = _ROUNDING) -> bool:
    both_nan = cmath.isnan(first) and cmath.isnan(second)
    return both_nan or cmath.isclose(first, second, rel_tol=tolerance)


def _same_length(first: Sequence[_Item], second: Sequence[_Item], both_whole: bool) -> bool:
    """A run that was cut short has to agree only as far as it got."""
    if both_whole:
        return len(first) == len(second)
    return bool(second) or not first


def _shown(value: complex) -> str:
    return f"{value if value.imag else value.real:.7g}"


def _compare_series(
    old: list[complex], new: list[complex], other: list[complex] | None, whole: bool
) -> Comparison:
    """Training is chaotic: after two unpatched runs part, nothing more can be told."""
    pairs = list(zip(old, new, strict=False))
    steady, noisy = len(pairs), False
    if other is not None:
        agreeing = [_close(*pair) for pair in zip(old, other, strict=False)]
        noisy = not all(agreeing) or not _same_length(old, other, whole)
        steady = [*agreeing, False].index(False) if noisy else steady
    for index, (was, now) in enumerate(pairs[:steady]):
        if not _close(was, now, _BEYOND_NOISE if noisy else _ROUNDING):
            detail = f"value {index + 1} was {_shown(was)} and is now {_shown(now)}"
            return Comparison(Outcome.DIFFERENT, len(pairs), detail)
    if not _same_length(old, new, whole) and (other is None or _same_length(old, other, whole)):
        detail = f"there were {len(old):,} values and are now {len(new):,}"
        return Comparison(Outcome.DIFFERENT, len(pairs), detail)
    return Comparison(Outcome.NOT_COMPARABLE if noisy else Outcome.SAME, len(pairs))


def _compare_values(before: Trial, after: Trial, again: Trial | None) -> Comparison:
    series = [
        _compare_series(
            before.values.get(name, []),
            after.values.get(name, []),
            again.values.get(name, []) if again else None,
            before.is_whole and after.is_whole,
        )
        for name in sorted(before.values.keys() | after.values.keys())
    ]
    compared = sum(each.compared for each in series)
    for outcome in (Outcome.DIFFERENT, Outcome.NOT_COMPARABLE, Outcome.SAME):
        for each in series:
            if each.outcome is outcome:
                return Comparison(outcome, compared, each.detail)
    return Comparison(Outcome.NONE, 0)


def _compare_output(before: Trial, after: Trial, again: Trial | None) -> Comparison:
    """Lines on which two unpatched runs differ hold times and the like, and are passed over."""
    old, new, other = before.output, after.output, (again or before).output
    whole = before.is_whole and after.is_whole
    if not old and not (new and whole):
        return Comparison(Outcome.NONE, 0)
    if not _same_length(old, other, whole):
        return Comparison(Outcome.NOT_COMPARABLE, 0)
    triples = list(zip(old, new, other, strict=False))
    steady = [(was, now) for was, now, again_was in triples if was == again_was]
    for was, now in steady:
        if was != now:
            return Comparison(Outcome.DIFFERENT, len(steady), f"`{was:.120}` is now `{now:.120}`")
    if not _same_length(old, new, whole):
        detail = f"there were {len(old):,} lines and are now {len(new):,}"
        return Comparison(Outcome.DIFFERENT, len(steady), detail)
    outcome = Outcome.SAME if len(steady) == len(triples) else Outcome.NOT_COMPARABLE
    return Comparison(outcome, len(steady))


def compare(
    before: Trial, after: Trial, again: Callable[[], Trial] | None
) -> tuple[Comparison, Comparison]:
    """The values and the output. `again`, a second unpatched run, is asked for if they differ."""
    found = _compare_values(before, after, None), _compare_output(before, after, None)
    if not again or all(each.outcome is not Outcome.DIFFERENT for each in found):
        return found
    other = again()
    return _compare_values(before, after, other), _compare_output(before, after, other)
