"""Turns a run's folder into a report."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from whyoom import _engine
from whyoom.errors import WhyoomError
from whyoom.launch.metadata import Launch, read_launches
from whyoom.launch.run_dir import RECORDINGS
from whyoom.launch.run_files import (
    Skipped,
    read_bounded,
    read_each,
    unattached_processes,
    unrecorded_interpreters,
)
from whyoom.report.allowlist import allow_growth
from whyoom.report.fingerprint import fingerprint
from whyoom.report.messages import add_words
from whyoom.report.messages.unwatched import hidden_from_peak
from whyoom.report.model import ReportData
from whyoom.simulator.summary import read_summary

Report = ReportData


class _Ending(TypedDict):
    ended: bool
    running: bool
    status: int
    oom_killed: bool


def _load(path: Path) -> bytes:
    return read_bounded(path, _engine.RECORDING_LIMIT)


def _ending(folder: Path, launches: list[Launch]) -> _Ending:
    return {
        "ended": bool(launches) and all(launch.status is not None for launch in launches),
        "running": any(launch.is_running(folder) for launch in launches),
        "status": next((launch.status for launch in launches if launch.status), 0),
        "oom_killed": any(launch.was_oom_killed() for launch in launches),
    }


def _facts(recordings: dict[Path, bytes], ending: _Ending, skipped: list[Skipped]) -> ReportData:
    """Moves those that the engine cannot open from `recordings` to `skipped`."""
    while True:
        try:
            text = _engine.report(list(recordings.values()), **ending)
        except ValueError as error:
            reason, index = error.args
            skipped.append(Skipped(list(recordings)[index], reason))
            del recordings[skipped[-1].path]
        else:
            facts: ReportData = json.loads(text)
            return facts


def complete_report(facts: ReportData, allowed: Sequence[str]) -> ReportData:
    """Add to the engine's facts all that Python has to say about them."""
    add_words(facts)
    for finding in facts["findings"] + facts["notes"]:
        finding["fingerprint"] = fingerprint(finding, facts)
    allow_growth(facts, allowed)
    facts["peak"]["unwatched"] = hidden_from_peak(facts)
    return facts


def read_report(source: Path, own: Launch | None = None, allowed: Sequence[str] = ()) -> ReportData:
    """The report on a run's folder, or on one process's file.

    A launcher passes its `own` launch, which it may have been unable to save.
    """
    is_folder = source.is_dir() or own is not None
    skipped: list[Skipped] = []
    recordings = read_each(list(source.glob(RECORDINGS)) if is_folder else [source], _load, skipped)
    launches = [own] if own else read_launches(source, skipped) if is_folder else []
    report = _facts(recordings, _ending(source, launches), skipped)
    if not recordings and not launches:
        failures = [f"cannot read {file.path}: {file.reason}" for file in skipped]
        raise WhyoomError(failures[0] if failures else f"{source} holds no recording")
    report["command"] = launches[0].command if launches else None
    report["directory"] = launches[0].directory if launches else None
    report["recording"] = os.fspath(source)
    report["simulated"] = read_summary(source, skipped)
    report["skipped"] = [{"file": file.path.name, "reason": file.reason} for file in skipped]
    complete_report(report, allowed)
    lost = [file.path.name for file in skipped if file.hides_a_process]
    missing = [f"the process of {name}: its recording cannot be read" for name in lost]
    missing += unrecorded_interpreters(source) + unattached_processes(source)
    report["unwatched"] += missing
    report["peak"]["unwatched"] += missing
    return report
