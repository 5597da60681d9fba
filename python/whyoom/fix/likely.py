"""The first change that `whyoom fix` would try, for the ordinary report."""

import os

from whyoom.fix.patch import Patch
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Alters, Case
from whyoom.fix.remedies.unseen import Unseen
from whyoom.fix.source import Unpatchable
from whyoom.report.model import FindingData, LikelyPatch, ReportData


def _is_as_recorded(finding: FindingData, patch: Patch) -> bool:
    """The file may have been edited since, or the report be read on another machine."""
    try:
        return bool(finding["context"]) and all(
            "".join(patch.source(place["file"]).lines[place["line"] - 1 :][:1]).rstrip("\r\n")
            == place["source"]
            for place in finding["context"]
        )
    except Unpatchable:
        return False


def _likely_patch(finding: FindingData, original: Patch) -> LikelyPatch | None:
    if _is_as_recorded(finding, original):
        case = Case(finding, original, runs_whole=True, follows_imports=False)
        for change, patch in candidates(case):
            if Unseen(case).is_harmful(change):
                continue
            return {
                "what": change.what,
                "lines": [
                    {"file": os.fspath(path), "line": line, "source": source}
                    for path, line, source in patch.new_lines()
                ],
                "changes_results": change.alters is not Alters.NOTHING,
            }
    return None


def add_likely_patches(report: ReportData) -> ReportData:
    """Returns the report. Growth that was allowed gets one too, though it is only a note."""
    original = Patch()
    for finding in report["findings"] + [note for note in report["notes"] if note["allowed_by"]]:
        finding["likely_patch"] = _likely_patch(finding, original)
    return report
