"""Reads the files of a run's folder, so that a damaged or foreign one costs only itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

_Content = TypeVar("_Content")
_RECORDING_NAME = re.compile(r"[^.].*-\d+-\d+\.whyoom")
_LARGEST_NOTE = 1 << 16
UNATTACHED = ".unattached"


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str

    @property
    def hides_a_process(self) -> bool:
        return bool(_RECORDING_NAME.fullmatch(self.path.name)) and not self.path.is_dir()


def read_bounded(path: Path, limit: int) -> bytes:
    """Never opens a pipe or a device, which may not come to an end."""
    if path.stat().st_size > limit or not path.is_file():
        raise ValueError("it is not a whyoom recording")
    return path.read_bytes()


def read_each(
    paths: list[Path], read: Callable[[Path], _Content], skipped: list[Skipped]
) -> dict[Path, _Content]:
    contents = {}
    for path in sorted(paths):
        try:
            contents[path] = read(path)
        except OSError as error:
            skipped.append(Skipped(path, str(error.strerror)))
        except ValueError as error:
            skipped.append(Skipped(path, str(error)))
    return contents


def _describe_interpreter(path: Path) -> str:
    lines = read_bounded(path, _LARGEST_NOTE).decode(errors="replace").split("\n", 2)
    if len(lines) != 3:
        return "a process that imported torch: whyoom could not be loaded into its Python"
    executable, version, failure = lines
    why = failure or "install whyoom in that environment, on CPython 3.10 to 3.14"
    return f"{executable} (Python {version}): it imported torch, but cannot load whyoom; {why}"


def unrecorded_interpreters(folder: Path) -> list[str]:
    """A sentence for each note that inject/boot/_whyoom_unrecorded.py has left."""
    notes = list(folder.glob("python-*.unrecorded"))
    return list(read_each(notes, _describe_interpreter, []).values())


def unattached_processes(folder: Path) -> list[str]:
    """A sentence for each process of the job that `whyoom attach` did not get into."""
    notes = read_each(
        list(folder.glob(f"process-*{UNATTACHED}")),
        lambda path: read_bounded(path, _LARGEST_NOTE),
        [],
    )
    return [note.decode(errors="replace") for note in notes.values()]
