"""Looks at a tree before and after a contained run."""

import os
from pathlib import Path


def _paths(top):
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in folders + files)


def contents(top):
    files = (path for path in _paths(top) if path.is_file() and not path.is_symlink())
    return {path: path.read_bytes() for path in files}


def snapshot(top):
    """Any change to a file, even to its mode or its number of links, moves its ctime."""
    statuses = {path: path.lstat() for path in (top, *_paths(top))}
    return contents(top), {path: (s.st_ino, s.st_ctime_ns) for path, s in statuses.items()}
