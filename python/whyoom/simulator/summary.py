"""The report's `simulated`, and the file in which a run's folder keeps it."""

import contextlib
import json
from pathlib import Path
from typing import TypedDict

from whyoom.launch.run_files import Skipped, read_bounded, read_each

_FILE = "gpu.simulated"
_LARGEST_FILE = 16 << 20


class Dependence(TypedDict):
    """A line whose shape or branch came from a value that was not known."""

    file: str | None
    line: int | None
    what: str


class Simulated(TypedDict):
    gpu: str
    count: int
    one_rank: bool
    exact: bool
    depends_on_values: list[Dependence]
    unmodelled: list[str]
    guessed: list[str]


def save_summary(folder: Path, summary: Simulated) -> None:
    with contextlib.suppress(OSError):
        draft = folder / f"{_FILE}.part"
        draft.write_text(json.dumps(summary))
        draft.replace(folder / _FILE)


def _read(path: Path) -> Simulated:
    summary: Simulated = json.loads(read_bounded(path, _LARGEST_FILE))
    if not isinstance(summary, dict) or not summary.keys() >= Simulated.__required_keys__:
        raise ValueError("it is damaged, or not from whyoom")
    return summary


def read_summary(folder: Path, skipped: list[Skipped]) -> Simulated | None:
    """None for a run that was not simulated."""
    return next(iter(read_each(list(folder.glob(_FILE)), _read, skipped).values()), None)
