"""Private folders for what a trial run writes."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "whyoom-trial-"
# Locked while the folder is in use. A folder without it is not ours, or not yet locked.
_MARK = "whyoom-scratch"


def _remove(folder: Path) -> None:
    """The run's directories are empty here, but may be unreadable. The mark goes last."""
    with contextlib.suppress(OSError):
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name == _MARK):
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry, ignore_errors=True)
            with contextlib.suppress(OSError):
                (os.rmdir if entry.is_dir(follow_symlinks=False) else os.unlink)(entry)
        folder.rmdir()


def _sweep(parent: str) -> None:
    """Removes what is left when whyoom and its supervisor were both killed."""
    for folder in Path(parent).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
                with open(folder / _MARK, "r+b") as mark:
                    fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)


@contextlib.contextmanager
def scratch_folder(parent: str) -> Iterator[str]:
    _sweep(parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
    try:
        with open(folder / "unlocked", "wb") as mark:
            # Some network file systems have no locks. Nothing is swept from them.
            with contextlib.suppress(OSError):
                fcntl.flock(mark, fcntl.LOCK_EX)
            os.rename(mark.name, folder / _MARK)
            yield os.fspath(folder)
    finally:
        _remove(folder)
