"""Stand-ins for `python` that fork from a process with the slow imports already done."""

import atexit
import functools
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
# The program runs under this one frame, which is no more the user's than those of `python -m`.
START = f"exec(__import__('runpy').run_path({str(HERE / 'server.py')!r})['serve']())"


def preloaded_python(*modules, variables=None):
    """The path of a command that runs `SCRIPT ARGS` or `-m whyoom ARGS`, one at a time.

    `variables` are those that must be set as Python starts, such as LD_PRELOAD.
    """
    return start_server(modules, frozenset((variables or {}).items()))


@functools.cache
def start_server(modules, variables):
    folder = Path(tempfile.mkdtemp(prefix="forking-"))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        # Python decides on buffering as it starts, so the streams are pipes, as a program's are.
        server = subprocess.Popen(
            [sys.executable, "-c", START, str(listener.fileno()), *modules],
            cwd=folder,
            env=ENVIRONMENT | dict(variables),
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)
    assert server.stdout.readline(), server.stderr.read().decode()
    client = [sys.executable, "-IS", str(HERE / "client.py"), str(folder / "socket")]
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n')
    python.chmod(0o700)
    return str(python)
