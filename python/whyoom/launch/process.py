"""Runs a program with the probe in it, and waits for its end."""

import os
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.launch.metadata import Launch
from whyoom.launch.run_dir import working_directory
from whyoom.launch.signals import Relay
from whyoom.launch.watchdog import die_with, watchdog

_POLL_SECONDS = 1.0


def launch(
    command: list[str],
    folder: Path,
    environment: Mapping[str, str],
    while_running: Callable[[Launch], None] = lambda _: None,
    typed_as: list[str] | None = None,
) -> Launch:
    """The program gets our own input and output. `while_running` is called about every second.

    `typed_as` is the command to record, if the one that is started only leads to it.
    """
    launcher = os.getpid()

    def before_exec() -> None:
        die_with(launcher)
        relay.restore_for_program()

    with watchdog() as mark, Relay() as relay:
        try:
            program = subprocess.Popen(
                command, env={**environment, **mark}, close_fds=False, preexec_fn=before_exec
            )
        except OSError as error:
            raise WhyoomError(f"cannot run {command[0]}: {error.strerror}") from error
        record = Launch.begin(typed_as or command, working_directory(), program.pid)
        record.save(folder)
        while (status := relay.wait(program, _POLL_SECONDS)) is None:
            record.save(folder)
            while_running(record)
        record.end(status)
        record.save(folder)
    return record
