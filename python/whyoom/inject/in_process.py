"""The probe, started and stopped from inside the program's own process."""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from whyoom import _probe, libraries
from whyoom.errors import WhyoomError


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
        libraries.find_own_code()
        _probe.start(
            os.fspath(self._folder),
            libraries.PACKAGE_MARKS,
            libraries.library_paths,
            libraries.own_paths,
        )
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
