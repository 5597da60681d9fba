"""Whether a patched run wrote the files that the unpatched one did."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path

from whyoom.fix.checksums import Checksums
from whyoom.fix.comparison.outcome import Comparison, Outcome, worst
from whyoom.fix.runner import TrialRun
from whyoom.sizes import format_size
from whyoom.thresholds import SAME_FILE_SIZE_SHARE

_Files = dict[Path, Checksums]


def _without_numbers(path: Path) -> str:
    return re.sub(r"[0-9a-f]*\d[0-9a-f]*", "#", str(path))


def _kind(path: Path) -> tuple[int, str]:
    return len(path.parts), path.suffix if path.suffix[1:].isalpha() else ""


_LIKENESSES: tuple[Callable[[Path], Hashable], ...] = (str, _without_numbers, _kind)


def pair_files(old: _Files, new: _Files) -> dict[Path, Path]:
    """A name may hold a time, a process id or random letters. Files with names that are merely
    alike are paired in the order in which they were written."""
    pairs: dict[Path, Path] = {}
    for likeness in _LIKENESSES:
        free = defaultdict(list)
        for path in sorted(new.keys() - pairs.values(), key=lambda p: (new[p].modified, p))[::-1]:
            free[likeness(path)].append(path)
        for path in sorted(old.keys() - pairs.keys(), key=lambda p: (old[p].modified, p)):
            if alike := free[likeness(path)]:
                pairs[path] = alike.pop()
    return pairs


def _shown(path: Path) -> str:
    return f"`{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}`"


def _different(detail: str, is_lost: bool = False) -> Comparison:
    return Comparison(Outcome.DIFFERENT, 1, detail, is_lost)


def _at_one_point(first: Checksums, second: Checksums) -> bool:
    return first.progress[0] <= second.progress[1] and second.progress[0] <= first.progress[1]


def _compare_contents(
    name: str, old: Checksums, new: Checksums, other: Checksums | None, whole: bool
) -> Comparison:
    """Parts on which two unpatched runs differ hold times and the like, and are passed over."""
    if old.size is None or new.size is None:
        if old.size == new.size:
            return Comparison(Outcome.SAME, 0)
        return _different(f"{name} is {'now' if new.size is None else 'no longer'} deleted")
    again = other or old
    if old.parts == new.parts:
        return Comparison(Outcome.SAME, 1)
    sizes = f"{name} was {format_size(old.size)} and is now {format_size(new.size)}"
    smallest, largest = sorted([old.size, again.size or 0])
    is_larger = whole and new.size * SAME_FILE_SIZE_SHARE > largest
    if new.size < smallest * SAME_FILE_SIZE_SHARE or is_larger:
        return _different(sizes)
    if whole and len(old.parts) == len(again.parts) != len(new.parts):
        lines = f"{name} had {len(old.parts):,} lines and now has {len(new.parts):,}"
        return _different(lines if old.is_text else sizes)
    triples = list(zip(old.parts, new.parts, again.parts, strict=False))
    if not whole and old.is_text:
        del triples[-1:]  # a line may be cut off
    steady = [was == now for was, now, again_was in triples if was == again_was]
    # Runs that stop at different points leave different checkpoints under one name.
    if not all(steady) and (whole or _at_one_point(old, new)):
        return _different(f"{name} has other contents")
    if not whole and old.is_text and triples and sum(steady) == len(triples):
        return Comparison(Outcome.SAME, 1)
    return Comparison(Outcome.NOT_COMPARABLE, 0, name)


def compare_files(before: TrialRun, after: TrialRun, again: TrialRun | None) -> Comparison:
    old, new, other = before.files, after.files, (again or before).files
    whole = before.is_whole and after.is_whole
    to_new, to_other = pair_files(old, new), pair_files(old, other)
    series = set(map(_without_numbers, new))
    found = []
    for path in sorted(old):
        name, twin = _shown(path), to_other.get(path)
        if path not in to_new:
            # Only a run that has ended has written all of a series.
            if twin and (whole or _without_numbers(path) not in series):
                verb = "deleted" if old[path].size is None else "written"
                found.append(_different(f"{name} is no longer {verb}", is_lost=whole))
            else:
                found.append(Comparison(Outcome.NOT_COMPARABLE, 0, name))
        elif whole and path == twin != to_new[path]:
            found.append(_different(f"{name} gives way to {_shown(to_new[path])}"))
        else:
            trio = old[path], new[to_new[path]], other[twin] if twin else None
            found.append(_compare_contents(name, *trio, whole))
    for path in (
        sorted(new.keys() - to_new.values() - pair_files(new, other).keys()) if whole else ()
    ):
        verb = "deleted" if new[path].size is None else "written"
        found.append(_different(f"{_shown(path)} is now {verb} too"))
    return worst(found)
