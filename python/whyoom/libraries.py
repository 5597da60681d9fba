"""Which files are a library's, and not the user's.

inject/boot/_whyoom_start.py has the same folders, since it runs where this cannot be imported.
"""

import os
import re
import sys
from pathlib import Path

_PACKAGES = re.compile(r"/(?:site|dist)-packages/")
_STANDARD_LIBRARY = re.compile(r"/lib/python3\.\d+/")
# This Python's standard library and scripts, and whyoom.
_FOLDERS = (
    Path(os.__file__).resolve().parent,
    Path(sys.prefix, "bin").resolve(),
    Path(__file__).resolve().parent,
)


def is_library(path: Path) -> bool:
    """`path` has its links resolved."""
    return bool(_PACKAGES.search(str(path))) or any(map(path.is_relative_to, _FOLDERS))


def within_library(file: str) -> str | None:
    """`torch/nn/linear.py`, for a file of any machine's packages or standard library."""
    for folder in _PACKAGES, _STANDARD_LIBRARY:
        *outer, inner = folder.split(file)
        if outer:
            return inner
    return None
