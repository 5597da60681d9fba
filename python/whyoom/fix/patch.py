"""The user's files as they were and as they would be: a diff, or the change itself."""

import difflib
import io
import os
import re
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.fix.rewriting import rewrite
from whyoom.fix.source import Edit, Source, Unpatchable
from whyoom.libraries import is_installed


def _header(side: str, name: Path) -> bytes:
    """As git writes it: odd names are quoted, and a tab ends one that has a space."""
    plain = os.fsencode(f"{side}/{name}")
    escaped = re.sub(rb'["\\\x00-\x1f]', lambda odd: b"\\%03o" % odd[0][0], plain)
    return b'"%s"' % escaped if escaped != plain else plain + b"\t" * (b" " in plain)


def _alignment(old: Source, new: Source) -> Sequence[tuple[str, int, int, int, int]]:
    before, after = ([line.strip() for line in source.lines] for source in (old, new))
    return difflib.SequenceMatcher(None, before, after).get_opcodes()


@dataclass(frozen=True)
class Patch:
    # Each file is read once, and all the patches that descend from one share what was read.
    originals: dict[Path, Source] = field(default_factory=dict)
    changed: dict[Path, Source] = field(default_factory=dict)
    # What is no change to a file: variables to set, and a command to run in place of the user's.
    environment: dict[str, str] = field(default_factory=dict)
    command: list[str] | None = None
    # How the paths begin of the files that are the user's, though they are installed.
    own_paths: tuple[str, ...] = ()

    def owning(self, paths: list[str]) -> "Patch":
        """`paths` is a report's `own_paths`."""
        real = (os.path.realpath(path) + os.sep * path.endswith(os.sep) for path in paths)
        return replace(self, own_paths=tuple(real))

    def installed_files(self) -> list[Path]:
        """Those are copies, which an installer may share between environments, and replaces."""
        return [path for path in self.changed if is_installed(str(path))]

    def source(self, file: str | Path) -> Source:
        try:
            path = Path(file).resolve()
            if path not in self.originals:
                self.originals[path] = Source.read(path, self.own_paths)
        except (OSError, ValueError) as error:
            raise Unpatchable from error
        return self.changed.get(path, self.originals[path])

    def extended(self, edits: list[Edit]) -> "Patch":
        changed = {
            path: self.source(path).edited(edit for edit in edits if edit.path == path)
            for path in sorted({edit.path for edit in edits})
        }
        return replace(self, changed=self.changed | changed)

    def setting(self, variables: Mapping[str, str]) -> "Patch":
        return replace(self, environment={**self.environment, **variables})

    def identity(self) -> bytes:
        """The same for two patches only if they run the same program in the same way."""
        return repr((sorted(self.environment.items()), self.command)).encode() + self.diff()

    def root(self) -> Path:
        """The folder that the diff's names start from: the current one, if it holds them all."""
        return Path(os.path.commonpath([Path.cwd(), *self.changed]))

    def diff(self) -> bytes:
        pieces = []
        for path, source in self.changed.items():
            name = path.relative_to(self.root())
            old, new = (io.BytesIO(s.data).readlines() for s in (self.originals[path], source))
            names = _header("a", name), _header("b", name)
            for line in difflib.diff_bytes(difflib.unified_diff, old, new, *names):
                ended = line.endswith(b"\n")
                pieces.append(line if ended else line + b"\n\\ No newline at end of file\n")
        return b"".join(pieces)

    def new_lines(self) -> Iterator[tuple[Path, int, str]]:
        """What is added or altered, apart from its depth, with its place in the file as it was."""
        for path, source in self.changed.items():
            for how, start, _, first, last in _alignment(self.originals[path], source):
                if how != "equal":
                    block = textwrap.dedent("".join(source.lines[first:last]))
                    yield from ((path, start + 1, line) for line in block.splitlines())

    def moved_line(self, file: str, line: int, since: "Patch | None" = None) -> int:
        """Where a line of the original, or of an earlier patch, is now."""
        path = Path(file).resolve()
        if path in self.changed:
            old = since.source(path) if since else self.originals[path]
            for _, start, end, first, last in _alignment(old, self.changed[path]):
                if start < line <= end:
                    return min(first + line - start, last)
        return line

    def apply(self, unchanged_since_ns: int) -> None:
        for path in self.installed_files():
            raise WhyoomError(f"{path} is an installed copy, so make this change in its source")

        def check() -> None:
            for path in self.changed:
                # It was first read after the unpatched run, so its bytes alone do not tell.
                touched = unchanged_since_ns < path.stat().st_mtime_ns <= time.time_ns()
                if touched or path.read_bytes() != self.originals[path].data:
                    raise WhyoomError(f"{path} has changed since the run; nothing was written")

        old = {path: self.originals[path].data for path in self.changed}
        rewrite(old, {path: source.data for path, source in self.changed.items()}, check)
