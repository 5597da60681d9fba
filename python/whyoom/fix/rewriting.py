"""Gives files new contents, all of them or none, and changes nothing else about them."""

import contextlib
import errno
import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path

from whyoom.errors import WhyoomError

_STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


def _write(path: Path, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _properties(path: Path) -> tuple[object, ...]:
    """Extended attributes include access lists and security labels."""
    try:
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        attributes = {}
    facts = path.stat()
    return facts.st_uid, facts.st_gid, facts.st_mode, facts.st_nlink, attributes


def _draft(path: Path, data: bytes, drafts: set[Path]) -> Path:
    """A file beside `path`, as like it as we may make it. It is in `drafts` from the start."""
    if not path.stat().st_mode & 0o222:
        raise WhyoomError(f"{path} is read-only; nothing was written")
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".whyoom-")
    os.close(descriptor)
    draft = Path(name)
    drafts.add(draft)
    _write(draft, data)
    with contextlib.suppress(OSError):
        os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        shutil.copystat(path, draft)
        os.utime(draft)
    return draft


def _put(draft: Path, path: Path) -> None:
    """A rename cannot stop halfway, but it would part hard links, and we may be unable to give
    the draft its owner. Then the file is written in place, while the drafts stand by."""
    if _properties(draft) == _properties(path):
        draft.replace(path)
    else:
        _write(path, draft.read_bytes())


def rewrite(old: dict[Path, bytes], new: dict[Path, bytes], check: Callable[[], None]) -> None:
    """`check` may refuse at the last moment. Signals wait until all is settled."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
    drafts: set[Path] = set()
    begun: list[tuple[Path, Path]] = []
    try:
        steps = [(p, _draft(p, new[p], drafts), _draft(p, old[p], drafts)) for p in new]
        check()
        for path, draft, backup in steps:
            begun.append((path, backup))
            _put(draft, path)
    except OSError as error:
        damage = []
        for path, backup in begun:
            try:
                if path.read_bytes() != old[path]:
                    _put(backup, path)
            except OSError:
                drafts.remove(backup)
                damage.append(f"the original of {path} is in {backup}")
        state = "; ".join(damage) or "nothing was written"
        raise WhyoomError(f"cannot apply the patch: {error}; {state}") from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
