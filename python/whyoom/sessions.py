"""The probe, started and stopped from inside the program's own process."""

import contextlib
import functools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from whyoom import _engine, _probe
from whyoom.errors import WhyoomError
from whyoom.folders import working_directory
from whyoom.reports import complete_report
from whyoom.words.phrases import Json


@functools.cache
def _follow_forks() -> None:
    os.register_at_fork(after_in_child=_probe.after_fork)


def is_recording() -> bool:
    """Under `whyoom run` it is the import of torch that starts the probe, so that comes first."""
    import_module("torch")
    return _probe.is_on()


class Session:
    """A recording in a temporary folder, with the tensors that already exist in it.

    Make one only if `is_recording()` says no.
    """

    def __init__(self) -> None:
        _follow_forks()
        self._pid = os.getpid()
        self._folder = Path(tempfile.mkdtemp(prefix="whyoom-"))
        libraries = (Path(os.__file__).parent, Path(sys.prefix, "bin"), Path(__file__).parent)
        _probe.start(os.fspath(self._folder), [f"{folder}{os.sep}" for folder in libraries])
        _probe.adopt()
        if not _probe.is_on():
            shutil.rmtree(self._folder, ignore_errors=True)
            raise WhyoomError("whyoom cannot record this process")

    def stop(self, died_of_memory: bool = False) -> list[bytes]:
        """The recordings of this process and of those that it forked."""
        _probe.stop(died_of_memory)
        recordings = [path.read_bytes() for path in sorted(self._folder.glob("*.whyoom"))]
        if os.getpid() == self._pid:
            shutil.rmtree(self._folder, ignore_errors=True)
        return recordings


@contextlib.contextmanager
def probe_on() -> Iterator[None]:
    """Under `whyoom run`, or inside a watch, it is on already and stays so."""
    session = None if is_recording() else Session()
    try:
        yield
    finally:
        if session:
            session.stop()


def _cells() -> dict[str, str]:
    """What IPython calls the cell that each of its made-up files stands for."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    numbers = getattr(getattr(shell, "compile", None), "_filename_map", {})
    return {file: f"In[{number}]" for file, number in numbers.items()}


def report_on(recordings: Sequence[bytes | None], allowed: Sequence[str] = ()) -> Json:
    if None in recordings:
        raise WhyoomError("whyoom cannot answer: the probe has stopped, or another thread uses it")
    report: Json = json.loads(_engine.report(list(filter(None, recordings)), ended=True))
    directory = str(working_directory() or "") or None
    report |= {"command": None, "directory": directory, "recording": None, "cells": _cells()}
    report["skipped"] = []
    return complete_report(report, allowed)


def inventory_in(report: Json) -> Json:
    (process,) = report["processes"]
    inventory: Json = process["inventory"]
    if not inventory["complete"]:
        raise WhyoomError(f"the heap could not be walked, because {process['census_failure']}")
    return inventory
