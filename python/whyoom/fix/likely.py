"""The changes that the evidence supports without a trial run, and the report's unproved patch."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator

from whyoom.fix.patch import Patch
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Alters, Case, Change
from whyoom.fix.remedies.observed import Observed
from whyoom.fix.remedies.unseen import Unseen
from whyoom.fix.source import Unpatchable
from whyoom.report.model import FindingData, LikelyPatch, ReportData


def for_each_line(case: Case) -> Iterator[Case]:
    """One finding has all that hold parts of one graph, and each may have a line of its own."""
    yield case
    lines = [case.finding["blame"]]
    for holder in case.finding["holders"][1:]:
        if (line := holder["changed_at"]) and line not in lines:
            lines.append(line)
            own = case.finding.copy()
            own.update({"holders": [holder], "blame": line, "stack": [line], "evidence": "watched"})
            yield dataclasses.replace(case, finding=own)


def surest_change(case: Case, keep_tensors: bool = False) -> Change | None:
    """The first that is valid for the types which were seen, and that the text finds harmless.

    With `keep_tensors` none is turned into a number, since numbers round differently.
    """
    observed, lacks_types = Observed(case), False
    # The line that made a value need not be the one that keeps it.
    is_guess = case.finding["evidence"] == "made" and case.runs_backward
    for change, _ in candidates(case):
        if keep_tensors and any(".item()" in edit.text for edit in change.edits):
            continue
        if not observed.confirms(change.needs):
            lacks_types = True
        elif change.needs and case.is_kept_by_library:
            return None  # it would only work around the library's line
        elif (lacks_types and not change.needs) or (is_guess and change.cuts):
            continue  # a lesser remedy, or one for another line
        elif change.edits and not Unseen(case).is_harmful(change):
            return change
    return None


def combine(patch: Patch, changes: Iterable[Change]) -> tuple[list[Change], Patch]:
    """As many of these changes to one text as do not overlap, and the patch that has them."""
    taken: list[Change] = []
    combined = patch
    for change in changes:
        if all(change.edits != other.edits for other in taken):
            with contextlib.suppress(Unpatchable):
                combined = patch.extended([e for each in [*taken, change] for e in each.edits])
                taken.append(change)
    return taken, combined


def _is_as_recorded(finding: FindingData, patch: Patch) -> bool:
    """The file may have been edited since, or the report be read on another machine."""
    others = [holder["changed_at"] for holder in finding["holders"]]
    try:
        return bool(finding["context"]) and all(
            "".join(patch.source(place["file"]).lines[place["line"] - 1 :][:1]).rstrip("\r\n")
            == place["source"]
            for place in [*finding["context"], *filter(None, others)]
        )
    except Unpatchable:
        return False


def _likely_patch(finding: FindingData, original: Patch) -> LikelyPatch | None:
    # What a step that is too large holds, it may well need.
    is_needed = "error" in finding and finding["error"]["cause"] != "growth"
    if is_needed or not _is_as_recorded(finding, original):
        return None
    case = Case(finding, original, runs_whole=True, follows_imports=False)
    first, *others = map(surest_change, for_each_line(case))
    if not first or not first.edits:
        return None
    step = finding["error"]["step"] if "error" in finding else None
    if step and step["trains"] and any("no_grad" in edit.text for edit in first.edits):
        return None
    # A change that is not to one value, such as `no_grad`, may well mend them all.
    also = [change for change in others if change and change.needs and first.needs]
    changes, patch = combine(original, [first, *also])
    return {
        "what": "; ".join(dict.fromkeys(change.what for change in changes)),
        "lines": [
            {"file": os.fspath(path), "line": line, "source": source}
            for path, line, source in patch.new_lines()
        ],
        "changes_results": any(change.alters is not Alters.NOTHING for change in changes),
    }


def add_likely_patches(report: ReportData) -> ReportData:
    """Returns the report. Growth that was allowed gets one too, though it is only a note. A finding
    whose patch has been withdrawn gets none."""
    original = Patch().owning(report["own_paths"])
    for finding in report["findings"] + [note for note in report["notes"] if note["allowed_by"]]:
        if "likely_patch" not in finding:
            finding["likely_patch"] = _likely_patch(finding, original)
    return report
