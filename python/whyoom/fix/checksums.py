"""What is kept of the files that a trial run wrote: checksums of their parts, and samples."""

import bisect
import contextlib
import functools
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from whyoom.errors import WhyoomError
from whyoom.thresholds import FILE_CLOCK_SECONDS, LARGEST_TEXT_BYTES

_BLOCK_BYTES = 1 << 16
# Of the start of each part, a multiple of any number's size. The first parts alone are sampled.
_SAMPLE_BYTES = 1 << 10
_SAMPLED_PARTS = 1 << 14


@dataclass(frozen=True)
class Checksums:
    # None if the run deleted the file.
    size: int | None
    # One for each line of a text, member of an archive, or block of anything else.
    parts: tuple[int, ...] = ()
    is_text: bool = False
    modified: float = 0.0
    # The fewest and the most values that had been differentiated when it was last written.
    progress: tuple[int, int] = (0, 0)
    # The start of each part, to tell rounding from a real difference.
    samples: tuple[bytes, ...] = ()


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(functools.partial(file.read, _BLOCK_BYTES), b"")


def _members(path: Path) -> Iterator[tuple[int, bytes]]:
    """Without their times, and without what `torch.save` adds: the file's own name as a folder,
    and an id."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith("/.data/serialization_id"):
                checksum = zlib.crc32(member.filename.split("/", 1)[-1].encode())
                sample = b""
                with archive.open(member) as file:
                    for block in _blocks(file):
                        checksum = zlib.crc32(block, checksum)
                        sample = sample or block[:_SAMPLE_BYTES]
                yield checksum, sample


def _split(parts: Iterable[tuple[int, bytes]]) -> tuple[tuple[int, ...], tuple[bytes, ...]]:
    checksums, samples = [], list[bytes]()
    for checksum, sample in parts:
        checksums.append(checksum)
        if len(samples) < _SAMPLED_PARTS:
            samples.append(sample)
    return tuple(checksums), tuple(samples)


def _parts(path: Path, size: int) -> tuple[tuple[int, ...], tuple[bytes, ...], bool]:
    with open(path, "rb") as file:
        head = file.read(_BLOCK_BYTES)
        if head.startswith(b"PK"):
            # It may be cut off, or be packed in a way that we cannot read.
            with contextlib.suppress(Exception):
                return *_split(_members(path)), False
        file.seek(0)
        is_text = size <= LARGEST_TEXT_BYTES and b"\0" not in head
        parts = file if is_text else _blocks(file)
        return *_split((zlib.crc32(part), part[:_SAMPLE_BYTES]) for part in parts), is_text


def _checksums(path: Path, contents: Path | None, times: list[float]) -> Checksums:
    if not contents:
        return Checksums(None)
    try:
        facts = contents.stat()
        parts, samples, is_text = _parts(contents, facts.st_size)
    except OSError as error:
        raise WhyoomError(f"cannot read what the run wrote to {path}: {error.strerror}") from error
    early, late = (bisect.bisect(times, facts.st_mtime + FILE_CLOCK_SECONDS * n) for n in (-1, 1))
    return Checksums(facts.st_size, parts, is_text, facts.st_mtime, (early, late), samples)


def take_checksums(
    changes: Mapping[Path, Path | None], times: list[float]
) -> dict[Path, Checksums]:
    """`times` are those at which the run differentiated a value, in order."""
    return {path: _checksums(path, contents, times) for path, contents in changes.items()}
