"""Whether a patched run had the losses, gradients and printed output of the unpatched one."""

import cmath
from collections.abc import Sequence
from typing import TypeVar

from whyoom.fix.comparison.outcome import Comparison, Outcome, worst
from whyoom.fix.runner import TrialRun
from whyoom.thresholds import NOISY_VALUE_TOLERANCE, SAME_VALUE_TOLERANCE

_Item = TypeVar("_Item")


def _close(first: complex, second: complex, tolerance: float = SAME_VALUE_TOLERANCE) -> bool:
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
        steady = min([*agreeing, False].index(False), steady) if noisy else steady
    for index, (was, now) in enumerate(pairs[:steady]):
        if not _close(was, now, NOISY_VALUE_TOLERANCE if noisy else SAME_VALUE_TOLERANCE):
            detail = f"value {index + 1} was {_shown(was)} and is now {_shown(now)}"
            return Comparison(Outcome.DIFFERENT, len(pairs), detail)
    if not _same_length(old, new, whole) and (other is None or _same_length(old, other, whole)):
        detail = f"there were {len(old):,} values and are now {len(new):,}"
        return Comparison(Outcome.DIFFERENT, len(pairs), detail)
    if not pairs:
        return Comparison(Outcome.NONE, 0)
    return Comparison(Outcome.NOT_COMPARABLE if noisy else Outcome.SAME, steady)


def compare_values(before: TrialRun, after: TrialRun, again: TrialRun | None) -> Comparison:
    series = [
        _compare_series(
            before.values.get(name, []),
            after.values.get(name, []),
            again.values.get(name, []) if again else None,
            before.is_whole and after.is_whole,
        )
        for name in sorted(before.values.keys() | after.values.keys())
    ]
    return worst(series)


def compare_gradients(
    before: TrialRun, after: TrialRun, again: TrialRun | None, *, by_count: bool
) -> Comparison:
    """A patch that moves backward() shares them out differently, so their counts tell nothing."""
    wanted = before.gradients & (again or before).gradients
    for name, number in sorted(wanted.items()):
        now = after.gradients[name]
        if now < (number if by_count else 1):
            kind, shape = name.split(" ", 1)
            some = f"only {now} of {number} do" if now else "none does"
            detail = f"a {kind} of shape {shape} got a gradient, and now {some}"
            return Comparison(Outcome.DIFFERENT, wanted.total(), detail, is_lost=True)
    return Comparison(Outcome.SAME if wanted else Outcome.NONE, wanted.total())


def compare_output(before: TrialRun, after: TrialRun, again: TrialRun | None) -> Comparison:
    """Lines on which two unpatched runs differ hold times and the like, and are passed over."""
    old, new, other = before.output, after.output, (again or before).output
    whole = before.is_whole and after.is_whole
    if not old and not (new and whole):
        return Comparison(Outcome.NONE, 0)
    if not _same_length(old, other, whole):
        return Comparison(Outcome.NOT_COMPARABLE, 0)
    triples = list(zip(old, new, other, strict=False))
    steady = [(was, now) for was, now, again_was in triples if was == again_was]
    is_lost = after.is_whole and len(new) < len(old)
    for was, now in steady:
        if was != now:
            detail = f"`{was:.120}` is now `{now:.120}`"
            return Comparison(Outcome.DIFFERENT, len(steady), detail, is_lost)
    if not _same_length(old, new, whole):
        detail = f"there were {len(old):,} lines and are now {len(new):,}"
        return Comparison(Outcome.DIFFERENT, len(steady), detail, is_lost)
    outcome = Outcome.SAME if 0 < len(steady) == len(triples) else Outcome.NOT_COMPARABLE
    return Comparison(outcome, len(steady))
