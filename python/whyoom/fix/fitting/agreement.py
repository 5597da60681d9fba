"""Whether a patched run computed what the original did, up to rounding."""

import enum
import math
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from whyoom import thresholds
from whyoom.fix.checksums import Checksums
from whyoom.fix.comparison.outcome import Comparison, Outcome
from whyoom.fix.comparison.written_files import compare_files, pair_files
from whyoom.fix.runner import TrialRun, Update

_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)")
# A patch is meant to change the memory, and cannot help changing the time.
_UNIT = re.compile(r"\s*(m?s|secs?|seconds|min|[kmg]i?b|bytes|\w+/s(ec)?|s/\w+)\b", re.IGNORECASE)
_LABEL = re.compile(r"(mem\w*|peak|allocated|reserved|time|elapsed|per_second)\W*$", re.IGNORECASE)


class Verdict(enum.IntEnum):
    SAME = 0
    UNCHECKED = 1
    # The same at first. Training then makes the rounding large enough to see.
    DRIFTS = 2
    DIFFERENT = 3


@dataclass(frozen=True)
class Part:
    verdict: Verdict = Verdict.SAME
    compared: int = 0
    detail: str | None = None

    def as_comparison(self) -> Comparison:
        same = Outcome.SAME if self.compared else Outcome.NONE
        outcome = Outcome.DIFFERENT if self.verdict >= Verdict.DRIFTS else same
        return Comparison(outcome, self.compared, self.detail)


@dataclass(frozen=True)
class Agreement:
    updates: Part = Part()
    output: Part = Part()
    files: Part = Part()
    # The original failed, so that what it gave may not depend on the patched code at all.
    is_partial: bool = False

    @property
    def worst(self) -> Part:
        return max(self.updates, self.output, self.files, key=lambda part: part.verdict)

    @property
    def verdict(self) -> Verdict:
        compared = self.updates.compared + self.output.compared + self.files.compared
        least = Verdict.UNCHECKED if self.is_partial or not compared else Verdict.SAME
        return max(self.worst.verdict, least)


def _worst(parts: Iterable[Part]) -> Part:
    parts = list(parts)
    found = max(parts, key=lambda part: part.verdict, default=Part())
    return replace(found, compared=sum(part.compared for part in parts))


def _error(was: float, now: float) -> float:
    if was == now or (math.isnan(was) and math.isnan(now)):
        return 0.0
    error = abs(was - now) / max(abs(was), abs(now), thresholds.NEGLIGIBLE_VALUE)
    return math.inf if math.isnan(error) else error


def _update_error(was: Update, now: Update) -> tuple[float, str]:
    pairs = {"loss": (was.loss, now.loss), "gradients' norm": (was.gradients, now.gradients)}
    if was.buffers and now.buffers:
        pairs["buffers' norm"] = was.buffers, now.buffers
    return max(
        (_error(a, b), f"the {name} was {a:.7g} and is now {b:.7g}")
        for name, (a, b) in pairs.items()
    )


def _compare_updates(old: list[Update], new: list[Update], whole: bool, rounding: float) -> Part:
    """Rounding grows bit by bit. A fault shows at once, or as a jump."""
    if len(old) != len(new) and whole:
        return Part(
            Verdict.DIFFERENT, 0, f"there were {len(old):,} updates and are now {len(new):,}"
        )
    found, so_far = Part(Verdict.SAME, min(len(old), len(new))), 0.0
    for number, pair in enumerate(zip(old, new, strict=False), 1):
        error, detail = _update_error(*pair)
        allowed = rounding if number == 1 else max(rounding, so_far) * thresholds.ROUNDING_JUMP
        if error > allowed:
            return Part(Verdict.DIFFERENT, found.compared, f"in update {number}, {detail}")
        if error > max(rounding, thresholds.GROWN_ROUNDING) and not found.verdict:
            found = Part(Verdict.DRIFTS, found.compared, f"in update {number}, {detail}")
        so_far = max(so_far, error)
    return found


def _series(trial: TrialRun) -> dict[str, list[Update]]:
    """A program without an optimizer has only the sum of its losses to compare."""
    if trial.updates or not trial.is_whole:
        return trial.updates
    return {name: [Update(0, sum(each).real, 0, 0)] for name, each in trial.values.items()}


def _pieces(line: str) -> list[str]:
    """Words and numbers in turn."""
    return _NUMBER.split(" ".join(line.split()))


def _steady_numbers(was: list[str], again: list[str]) -> list[int]:
    """The positions of those that are the same in two runs of the original, and are results."""
    return [
        index
        for index in range(1, len(was), 2)
        if was[::2] == again[::2]
        and was[index] == again[index]
        and not (_UNIT.match(was[index + 1]) or _LABEL.search(was[index - 1]))
    ]


def _compare_line(old: str, new: str, again: str) -> Verdict:
    was, now, other = map(_pieces, (old, new, again))
    if was[::2] != other[::2]:
        return Verdict.SAME
    if was[::2] != now[::2]:
        return Verdict.DIFFERENT
    verdict = Verdict.SAME
    for index in _steady_numbers(was, other):
        a, b = float(was[index]), float(now[index])
        if not math.isclose(a, b, rel_tol=thresholds.ROUNDING, abs_tol=thresholds.PRINTED_ZERO):
            digits = len(was[index].partition(".")[2])
            last_digit = 1.5 * 10.0**-digits if digits else 0.0
            is_near = math.isclose(a, b, rel_tol=thresholds.NEAR_NUMBER, abs_tol=last_digit)
            verdict = max(verdict, Verdict.DRIFTS if is_near else Verdict.DIFFERENT)
    return verdict


def _compare_lines(old: list[str], new: list[str], again: list[str], whole: bool) -> Part:
    if whole and len(old) == len(again) != len(new):
        return Part(Verdict.DIFFERENT, 0, f"there were {len(old):,} lines and are now {len(new):,}")
    parts = []
    for was, now, other in zip(old, new, again, strict=False):
        verdict = _compare_line(was, now, other)
        has_results = bool(_steady_numbers(_pieces(was), _pieces(other)))
        detail = f"`{was:.100}` is now `{now:.100}`" if verdict else None
        parts.append(Part(verdict, int(has_results), detail))
    return _worst(parts)


def _are_near(old: bytes, new: bytes, code: str) -> bool:
    """Read as floats of one width. Whole numbers come out tiny, but keep their ratio."""
    count = min(len(old), len(new)) // struct.calcsize(code)
    was, now = (struct.unpack_from(f"<{count}{code}", data) for data in (old, new))
    pairs = [(a, b) for a, b in zip(was, now, strict=True) if math.isfinite(a) and math.isfinite(b)]
    if not pairs or len(pairs) < count / 2:
        return False
    floor = sorted(abs(a) for a, _ in pairs)[len(pairs) // 2]
    near = sum(abs(a - b) <= thresholds.GROWN_ROUNDING * max(abs(a), floor) for a, b in pairs)
    return near >= thresholds.NEAR_SHARE * len(pairs)


def _differs_by_rounding(old: Checksums, new: Checksums) -> bool:
    if old.is_text:
        was, now = ([line.decode(errors="replace") for line in each.samples] for each in (old, new))
        return len(was) == len(old.parts) and not _compare_lines(was, now, was, True).verdict
    if old.size != new.size or len(old.parts) != len(new.parts):
        return False
    near = [
        was == now or any(_are_near(was, now, code) for code in "fd")
        for was, now in zip(old.samples, new.samples, strict=True)
    ]
    return old.samples != new.samples and sum(near) >= thresholds.NEAR_SHARE * len(near)


def _compare_files(before: TrialRun, after: TrialRun, again: TrialRun | None) -> Part:
    files = dict(after.files)
    for path, twin in pair_files(before.files, after.files).items():
        if _differs_by_rounding(before.files[path], files[twin]):
            files[twin] = replace(
                files[twin], size=before.files[path].size, parts=before.files[path].parts
            )
    found = compare_files(before, replace(after, files=files), again)
    if found.outcome is not Outcome.DIFFERENT:
        return Part(Verdict.SAME, found.compared)
    return Part(Verdict.DIFFERENT, found.compared, found.detail)


def _steady(old: list[Update], again: list[Update]) -> Iterator[Update]:
    """As far as two runs of the original agree."""
    for was, other in zip(old, again, strict=False):
        if _update_error(was, other)[0] > thresholds.ROUNDING:
            return
        yield was


def agree(before: TrialRun, after: TrialRun, again: TrialRun | None, is_half: bool) -> Agreement:
    """`again` is a second run of the original, which shows what differs anyway."""
    if before.report["simulated"] or after.report["simulated"]:
        return Agreement()
    whole = before.is_whole and after.is_whole
    rounding = thresholds.HALF_ROUNDING if is_half else thresholds.ROUNDING
    old, new, other = _series(before), _series(after), _series(again or before)
    steady = {name: list(_steady(old[name], other.get(name, []))) for name in old}
    updates = _worst(
        _compare_updates(
            steady[name], new.get(name, []), whole and steady[name] == old[name], rounding
        )
        for name in old
    )
    rest = [_compare_lines(before.output, after.output, (again or before).output, whole)]
    rest.append(_compare_files(before, after, again) if whole else Part())
    if updates.verdict is Verdict.DRIFTS:
        rest = [replace(part, verdict=min(part.verdict, Verdict.DRIFTS)) for part in rest]
    return Agreement(updates, rest[0], rest[1])
