"""The folder that a run records into."""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.launch.metadata import read_launches

RUNS = Path("whyoom-runs")
RECORDINGS = "*.whyoom"


def working_directory() -> Path | None:
    """None if it has been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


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
    is_used = launches or any(folder.glob(f"[!.]{RECORDINGS}"))
    if is_used and not (launches and all(launch.is_running(folder) for launch in launches)):
        raise WhyoomError(f"{folder} already holds a recording; choose another folder with -o")
    return folder


def _new_run_folder() -> Path:
    RUNS.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError), (RUNS / ".gitignore").open("x") as file:
        file.write("*\n")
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
    latest = 0.0
    for path in folder.glob(RECORDINGS):
        with contextlib.suppress(OSError):
            latest = max(latest, path.stat().st_mtime)
    return latest
