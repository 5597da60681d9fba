"""Turns a run's folder into a report."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whyoom import _engine
from whyoom.errors import WhyoomError
from whyoom.fix.likely import add_likely_patches
from whyoom.folders import RECORDINGS
from whyoom.growth import allow_growth
from whyoom.launches import Launch, read_launches
from whyoom.words import add_words

Report = dict[str, Any]


def _load(path: Path) -> bytes:
    try:
        if path.stat().st_size > _engine.RECORDING_LIMIT or not path.is_file():
            raise WhyoomError(f"cannot read {path}: it is not a whyoom recording")
        return path.read_bytes()
    except OSError as error:
        raise WhyoomError(f"cannot read {path}: {error.strerror}") from error


def _ending(folder: Path, launches: list[Launch]) -> dict[str, Any]:
    return {
        "ended": bool(launches) and all(launch.status is not None for launch in launches),
        "running": any(launch.is_running(folder) for launch in launches),
        "status": next((launch.status for launch in launches if launch.status), 0),
        "oom_killed": any(launch.was_oom_killed() for launch in launches),
    }


def complete_report(facts: Report, allowed: Sequence[str]) -> Report:
    """Add to the engine's facts all that Python has to say about them."""
    add_words(facts)
    add_likely_patches(facts)
    allow_growth(facts, allowed)
    return facts


def read_report(source: Path, own: Launch | None = None, allowed: Sequence[str] = ()) -> Report:
    """The report on a run's folder, or on one process's file.

    A launcher passes its `own` launch, which it may have been unable to save.
    """
    is_folder = source.is_dir() or own is not None
    paths = sorted(source.glob(RECORDINGS)) if is_folder else [source]
    launches = [own] if own else read_launches(source) if is_folder else []
    if not paths and not launches:
        raise WhyoomError(f"{source} holds no recording")
    try:
        facts = _engine.report([_load(path) for path in paths], **_ending(source, launches))
    except ValueError as error:
        reason, index = error.args
        raise WhyoomError(f"cannot read {paths[index]}: {reason}") from error
    report: Report = json.loads(facts)
    report["command"] = launches[0].command if launches else None
    report["directory"] = launches[0].directory if launches else None
    report["recording"] = os.fspath(source)
    return complete_report(report, allowed)
