"""A run's folder: making a new one, and turning one into a report."""

import itertools
import json
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whyoom import _engine
from whyoom.errors import WhyoomError
from whyoom.fix.likely import add_likely_patches
from whyoom.growth import allow_growth
from whyoom.launches import Launch, read_launches
from whyoom.words import add_words

Report = dict[str, Any]

RUNS = Path("whyoom-runs")
_RECORDINGS = "*.whyoom"


def make_folder(wanted: Path | None) -> Path:
    """A folder with no earlier run in it. Launchers on several hosts may join a running one."""
    try:
        folder = wanted or _new_run_folder()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WhyoomError(
            f"cannot write to {wanted or RUNS}: {error.strerror}; choose another folder with -o"
        ) from error
    launches = read_launches(folder)
    is_used = launches or any(folder.glob(_RECORDINGS))
    if is_used and not (launches and all(launch.is_running(folder) for launch in launches)):
        raise WhyoomError(f"{folder} already holds a recording; choose another folder with -o")
    return folder


def _new_run_folder() -> Path:
    RUNS.mkdir(exist_ok=True)
    (RUNS / ".gitignore").write_text("*\n")
    stamp = time.strftime("%Y-%m-%d-%H%M%S")
    for number in itertools.count(1):
        folder = RUNS / (stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def last_change(folder: Path) -> float:
    """When a process last wrote its recording; 0 if none has."""
    try:
        return max((path.stat().st_mtime for path in folder.glob(_RECORDINGS)), default=0)
    except OSError:
        return 0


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


def read_report(source: Path, own: Launch | None = None, allowed: Sequence[str] = ()) -> Report:
    """The report on a run's folder, or on one process's file.

    A launcher passes its `own` launch, which it may have been unable to save.
    """
    is_folder = source.is_dir() or own is not None
    paths = sorted(source.glob(_RECORDINGS)) if is_folder else [source]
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
    add_words(report)
    add_likely_patches(report)
    allow_growth(report, allowed)
    return report
