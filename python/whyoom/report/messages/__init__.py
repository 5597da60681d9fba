"""Puts the engine's facts into words. Nothing here decides whether something is a finding."""

from whyoom.report.messages.errors import describe_error
from whyoom.report.messages.findings import describe_finding
from whyoom.report.messages.libraries import name_the_library
from whyoom.report.messages.notes import describe_note
from whyoom.report.messages.peak import describe_remedy
from whyoom.report.messages.phrases import Phrases
from whyoom.report.messages.unwatched import list_unwatched
from whyoom.report.model import ReportData


def add_words(report: ReportData) -> None:
    """Give each finding and note its `holder`, `summary`, `reason` and `advice`."""
    for finding in report["findings"]:
        describe = describe_error if finding["kind"] == "out-of-memory" else describe_finding
        phrases = Phrases(finding, report)
        finding["holder"], finding["where"] = phrases.holder, phrases.processes
        finding["summary"], finding["reason"], finding["advice"] = name_the_library(
            phrases, describe(phrases)
        )
    for note in report["notes"]:
        phrases = Phrases(note, report)
        note["holder"], note["where"] = phrases.holder, phrases.processes
        note["summary"] = describe_note(phrases)
    for remedy in report["peak"]["remedies"]:
        remedy["advice"] = describe_remedy(remedy, report)
    report["unwatched"] = list_unwatched(report)
