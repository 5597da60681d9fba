"""Takes back the advice that a trial run has shown to be wrong."""

import re

from whyoom.fix.proof import Attempt
from whyoom.fix.remedies.case import Change, holder_key
from whyoom.report.model import FindingData

_QUOTED = re.compile(r"`([^`]+)`")
# What is called, or given as a keyword.
_USED = re.compile(r"(\w+)(?=\(|=(?!=))")


def _is_advised(change: Change, advice: str) -> bool:
    quoted = {word for code in _QUOTED.findall(advice) for word in re.findall(r"\w+", code)}
    return any(quoted & set(_USED.findall(edit.text)) for edit in change.edits)


def _what_remains(attempt: Attempt, finding: FindingData) -> FindingData | None:
    return next(
        (left for left in attempt.findings if holder_key(left) == holder_key(finding)), None
    )


def _new_advice(finding: FindingData, attempts: list[Attempt]) -> str | None:
    # A patch that crashed the program may only have been written wrongly.
    trials = [
        (change, attempt)
        for attempt in attempts
        for change in attempt.changes
        if attempt.results and change.holder == holder_key(finding)
    ]
    if any(not (attempt.fault or _what_remains(attempt, finding)) for _, attempt in trials):
        return None
    for change, attempt in trials:
        is_to_blame = not attempt.fault or change is attempt.changes[-1]
        if not (is_to_blame and _is_advised(change, finding["advice"])):
            continue
        left = None if attempt.fault else _what_remains(attempt, finding)
        verdict = f"The usual remedy was tried, but {attempt.fault or 'the growth went on'}."
        if left and not _is_advised(change, left["advice"]):
            return f"{verdict} {left['advice']}"
        return f"{verdict} Keep fewer of these values, or for less long."
    return None


def withdraw_advice(findings: list[FindingData], attempts: list[Attempt]) -> None:
    """Each finding whose remedy has failed says so, and loses its unproved patch."""
    for finding in findings:
        if advice := _new_advice(finding, attempts):
            finding["advice"], finding["likely_patch"] = advice, None
