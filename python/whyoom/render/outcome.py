"""What `whyoom fix` found, as the page and a notebook lay it out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from whyoom.report.options import Option

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class PatchLine(NamedTuple):
    file: str
    # In the file as it was. An added line has that of the line before it.
    number: int
    role: Literal["kept", "removed", "added"]
    text: str


@dataclass(frozen=True)
class Outcome:
    headline: str
    proved: bool
    options: Sequence[Option]
    patch: Sequence[PatchLine]
    rows: Sequence[tuple[str, str]]


def patch_lines(diff: str) -> Iterator[PatchLine]:
    """A hunk's lines are counted, since a removed one may look like a file's heading."""
    file, number, old, new = "", 0, 0, 0
    for line in diff.split("\n"):
        mark, text = line[:1], line[1:].removesuffix("\r")
        if not (old or new):
            if hunk := _HUNK.match(line):
                number, old, new = int(hunk[1]) - 1, int(hunk[2] or 1), int(hunk[3] or 1)
            elif line.startswith("+++ "):
                file = line[4:].strip('\t"').removeprefix("b/")
        elif mark == "+":
            new -= 1
            yield PatchLine(file, number, "added", text)
        elif mark != "\\":
            number, old, new = number + 1, old - 1, new - (mark == " ")
            yield PatchLine(file, number, "kept" if mark == " " else "removed", text)


def passages(patch: Sequence[PatchLine]) -> list[list[PatchLine]]:
    """Runs of lines that follow each other in one file, with a change in each."""
    runs: list[list[PatchLine]] = []
    for line in patch:
        last = runs[-1][-1] if runs else None
        if not last or last.file != line.file or line.number > last.number + 1:
            runs.append([])
        runs[-1].append(line)
    return [run for run in runs if any(line.role != "kept" for line in run)]
