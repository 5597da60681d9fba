"""Which findings are growth, and the growth that its owner has said is meant."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal

from whyoom.report.messages.phrases import Phrases, holder_name
from whyoom.report.model import FindingData, HolderData, Place, ReportData

_COMMENT = re.compile(r"#\s*whyoom:\s*allow[- ]growth\b")


def is_growth(finding: FindingData) -> bool:
    if finding["kind"] == "out-of-memory":
        return finding["error"]["cause"] == "growth"
    return finding["kind"] != "parameters-rebuilt"


def _names_line(allowed: str, blame: Place | None) -> bool:
    file, _, line = allowed.rpartition(":")
    parts = PurePath(file).parts
    if not blame or not parts or line != str(blame["line"]):
        return False
    return PurePath(blame["file"]).parts[-len(parts) :] == parts


def _names_holder(allowed: str, holder: HolderData) -> bool:
    """`history` names `history[*]` and `self.history[*].grad`, but not `old_history`."""
    return bool(re.search(rf"(?<!\w){re.escape(allowed)}(?!\w)", holder_name(holder)))


def _allowed_by(
    finding: FindingData, allowed: Sequence[str]
) -> Literal["comment", "option"] | None:
    if finding["kind"] == "out-of-memory" or not is_growth(finding):
        return None
    if finding["blame"] and _COMMENT.search(finding["blame"]["source"] or ""):
        return "comment"
    names = [name.strip() for name in allowed if name.strip()]
    # One line may feed several holders, and then each of them has to be meant.
    named = [any(_names_holder(name, holder) for name in names) for holder in finding["holders"]]
    if (named and all(named)) or any(_names_line(name, finding["blame"]) for name in names):
        return "option"
    return None


def allow_growth(report: ReportData, allowed: Sequence[str] = ()) -> None:
    """Turn into notes the findings that a comment allows, or a `FILE:LINE` or name in `allowed`."""
    for finding in report["findings"] + report["notes"]:
        finding["allowed_by"] = None
    meant = []
    for finding in report["findings"]:
        finding["allowed_by"] = _allowed_by(finding, allowed)
        if finding["allowed_by"]:
            it = Phrases(finding, report)
            line = f" at {it.cite(finding['blame'])}" if finding["blame"] else ""
            name = it.name if it.holders else "memory"
            finding["summary"] = f"{name} grows by {it.rate} per iteration{line}, which is allowed."
            meant.append(finding)
    report["findings"] = [finding for finding in report["findings"] if not finding["allowed_by"]]
    report["notes"] = meant + report["notes"]
