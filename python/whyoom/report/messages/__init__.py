"""Puts the engine's facts into words. Nothing here decides whether something is a finding."""

from typing import Any

from whyoom.report.messages.errors import describe_error
from whyoom.report.messages.findings import describe_finding
from whyoom.report.messages.notes import describe_note
from whyoom.report.messages.peak import describe_remedy
from whyoom.report.messages.phrases import Phrases
from whyoom.report.messages.unwatched import list_unwatched


def add_words(report: dict[str, Any]) -> None:
    """Give each finding and note its `holder`, `summary`, `reason` and `advice`."""
    for finding in report["findings"]:
        describe = describe_error if finding["kind"] == "out-of-memory" else describe_finding
        phrases = Phrases(finding, report)
        finding |= {"holder": phrases.holder, "where": phrases.processes}
        finding |= describe(phrases)._asdict()
    for note in report["notes"]:
        phrases = Phrases(note, report)
        note |= {"holder": phrases.holder, "where": phrases.processes}
        note["summary"] = describe_note(phrases)
    for remedy in report["peak"]["remedies"]:
        remedy["advice"] = describe_remedy(remedy, report)
    report["unwatched"] = list_unwatched(report)
