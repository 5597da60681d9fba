"""One change that may lower the peak, and the patch that several of them make together."""

import difflib
import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whyoom.fix.fitting.needs import Need, supply
from whyoom.fix.patch import Patch
from whyoom.fix.source import Edit, Source, Unpatchable


class Cost(enum.IntEnum):
    """The order in which changes are tried."""

    FREE = 0
    # The same work, in more and smaller pieces.
    PARTS = 1
    # Some of it is done twice.
    RECOMPUTED_HEAD = 2
    RECOMPUTED = 3
    RECOMPUTED_PARTS = 4
    # Only a comparison can show that these keep the results: parts that may depend on each other,
    # and parts that may draw other random numbers than the whole.
    UNSURE_PARTS = 5
    RANDOM_PARTS = 6
    OTHER_RESULTS = 7


@dataclass(frozen=True, eq=False)
class Change:
    what: str
    # The same for its stronger and weaker forms, whatever else is patched.
    key: str
    cost: Cost
    # The estimate by which it is chosen. It is never shown.
    saves: int
    # The file that the edits were made on, which other changes may have patched.
    source: Source | None = None
    edits: Sequence[Edit] = ()
    needs: Sequence[Need] = ()
    # Words of the command to replace, by their position.
    words: dict[int, str] = field(default_factory=dict)
    # Why it may be wrong for code that a run did not reach.
    doubt: str | None = None
    stronger: Callable[[], "Change | None"] = lambda: None
    # Given the share of its saving that is needed, the lighter forms that may do, lightest first.
    weaker: Callable[[float], Iterable["Change"]] = lambda share: ()


def _rebased(edit: Edit, old: Source, new: Source) -> Edit:
    """The lines that an edit touches have to be in both. An insertion needs one neighbour."""
    if old.text == new.text:
        return edit
    before, after = old.line_starts, new.line_starts
    matcher = difflib.SequenceMatcher(None, old.lines, new.lines, autojunk=False)
    blocks = [
        (before[first], before[first + size], after[moved] - before[first])
        for first, moved, size in matcher.get_matching_blocks()
        if size
    ]
    # What indents a line belongs to the block that starts there.
    for start, end, shift in blocks[:: 1 if edit.text.endswith("\n") else -1]:
        if start <= edit.start <= edit.end <= end and (edit.start < end or "\n" in edit.text):
            return replace(edit, start=edit.start + shift, end=edit.end + shift)
    raise Unpatchable


def compose(original: Patch, command: list[str], changes: Sequence[Change]) -> Patch:
    """Raises `Unpatchable` if one change rests on the lines of another that is left out."""
    patch = original
    needs: dict[Path, list[Need]] = {}
    for change in changes:
        if old := change.source:
            new = patch.source(old.path)
            patch = patch.extended([_rebased(edit, old, new) for edit in change.edits])
            needs.setdefault(old.path, []).extend(change.needs)
        if change.words:
            command = [change.words.get(index, word) for index, word in enumerate(command)]
            patch = replace(patch, command=command)
    for path, wanted in needs.items():
        patch = patch.extended(supply(patch.source(path), wanted))
    return patch
