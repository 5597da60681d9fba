"""Starts programs without whyoom, and attaches to them."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy
import psutil

from harness import ENVIRONMENT, WHYOOM, Run, call, write_script

_numbers = itertools.count()
# Where Yama lets only a process's ancestors trace it, this lets the others of its user.
ALLOW_TRACING = """
import ctypes
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
"""


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Program(subprocess.Popen):
    def ask(self, line=""):
        print(line, file=self.stdin, flush=True)
        return self.stdout.readline()

    def finish(self):
        """Closes its input. It must have had no trouble; returns the rest of its output."""
        out, err = self.communicate(timeout=120)
        assert (self.returncode, err) == (0, "")
        return out


@contextlib.contextmanager
def running(folder, source, command=(sys.executable, "train.py"), env=None, **options):
    """From the moment that it prints its first line."""
    write_script(folder, source)
    write_script(folder / "site", ALLOW_TRACING, "sitecustomize.py")
    variables = ENVIRONMENT | (env or {})
    search = os.pathsep.join(filter(None, [str(folder / "site"), variables.get("PYTHONPATH")]))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    variables = variables | {"PYTHONPATH": search, "PYTHONUNBUFFERED": "1"}
    with Program(
        command, cwd=folder, env=variables, text=True, start_new_session=True, **pipes, **options
    ) as program:
        try:
            assert program.stdout.readline(), program.stderr.read()
            yield program
        finally:
            if program.poll() is None:
                for child in psutil.Process(program.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        child.kill()
                os.killpg(program.pid, signal.SIGKILL)


def attach(folder, pid, *flags, **options):
    name = f"attached-{next(_numbers)}"
    words = ["attach", "-o", name, "--json", f"{name}.json", *flags, str(pid)]
    done = call([*WHYOOM, *words], folder, **options)
    assert done.returncode == 0, done.stderr
    report = json.loads((folder / f"{name}.json").read_text())
    return Run(folder, done.returncode, done.stdout, done.stderr, report)


def refusal(folder, pid, **options):
    done = call([*WHYOOM, "attach", "--seconds", "0", str(pid)], folder, **options)
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert not list(folder.glob("whyoom-runs/[!.]*"))
    return done.stderr


@contextlib.contextmanager
def watching(folder, pid, *flags):
    """A `whyoom attach` that has attached, and goes on until it is told."""
    command = [*WHYOOM, "attach", "--seconds", "600", *flags, str(pid)]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, text=True, **pipes) as watcher:
        try:
            assert "watching" in (line := watcher.stderr.readline()), line
            yield watcher
        finally:
            watcher.kill()


def held(process):
    return {entry["holder"]["path"]: entry["bytes"] for entry in process["inventory"]["entries"]}


def hooked_slots(pid):
    """How many words of PyTorch's and C++'s tables lead into the probe."""
    rows = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    parts = [(*(int(n, 16) for n in row[0].split("-")), row[1], row[-1]) for row in rows]
    code = [part[:2] for part in parts if "/_probe." in part[3] and "x" in part[2]]
    total = 0
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, rights, path in parts:
            is_wanted = any(name in path for name in ("/libc10", "/libtorch_python", "/libstdc++"))
            if is_wanted and rights in ("r--p", "rw-p"):
                words = numpy.frombuffer(os.pread(memory.fileno(), end - start, start), "u8")
                total += sum(int(((words >= low) & (words < high)).sum()) for low, high in code)
    return total
