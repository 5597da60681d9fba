"""A name for a finding's cause, by which two runs' reports can be compared.

It leaves out all that changes while the cause stays: line numbers, folders, hosts, ranks, sizes,
indices, spacing and comments.
"""

import hashlib
import json
import re

from whyoom.report.messages.phrases import holder_name, short_path
from whyoom.report.model import FindingData, Place, ReportData

_DIGITS = 12
# Strings are matched only so that what is in them is kept.
_LAYOUT = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#.*|\s+""")
_SUBSCRIPT = re.compile(r"\[[^\]]*\d[^\]]*\]")
_NUMBERED_MODULE = re.compile(r"\.\d+\b")


def _without_indices(path: str) -> str:
    return _NUMBERED_MODULE.sub(".*", _SUBSCRIPT.sub("[*]", path))


def _file(file: str, report: ReportData) -> str:
    if file in report.get("cells", {}):
        return "a cell"  # it has a new name each time that it is run
    path = short_path(file, report)
    return path.name if path.is_absolute() else str(path)


def bare_code(source: str | None) -> str:
    """A line without its spacing and comment."""
    return _LAYOUT.sub(r"\1", source or "")


def _place(place: Place, report: ReportData) -> list[str]:
    return [_file(place["file"], report), place["function"], bare_code(place["source"])]


def fingerprint(finding: FindingData, report: ReportData) -> str:
    cause = finding["error"]["cause"] if "error" in finding else None
    # Unless growth led to an error, its holder is only whatever happened to be largest.
    holders = finding["holders"] if cause in (None, "growth") else []
    names = sorted({_without_indices(holder_name(holder)) for holder in holders})
    place = finding["blame"] or finding["loop"]
    parts = [finding["kind"], cause, names, place and _place(place, report)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_DIGITS]
