"""Runs programs under the real `whyoom` command."""

import json
import os
import socket
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

WHYOOM = [sys.executable, "-m", "whyoom"]
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
CASES = Path(__file__).with_name("cases")
# The start of a program whose step() trains a little and returns a 64 by 64 tensor.
STEP = """
    import torch
    model = torch.nn.Linear(64, 64)
    def step():
        outputs = model(torch.randn(64, 64))
        outputs.sum().backward()
        return outputs.detach()
"""


@dataclass
class Run:
    folder: Path
    status: int
    out: str
    err: str
    report: dict

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def text(self):
        """The report's words, whatever the width that they were wrapped to."""
        return " ".join(self.err.split())

    def line(self, marker):
        """The number of the one line of the script that has `marker` in it."""
        lines = (self.folder / "train.py").read_text().splitlines()
        (number,) = [number for number, line in enumerate(lines, 1) if marker in line]
        return number


def write_script(folder, source, name="train.py"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(textwrap.dedent(source).lstrip("\n"))


def call(command, folder, env=None, **options):
    return subprocess.run(
        command,
        cwd=folder,
        env=ENVIRONMENT | (env or {}),
        text=True,
        capture_output=True,
        timeout=600,
        **({"input": ""} | options),
    )


def whyoom(folder, *arguments, **options):
    return call([*WHYOOM, *arguments], folder, **options)


def record(folder, source, *flags, program=("train.py",), **options):
    """Write `source` as train.py and run it, recording into `run`."""
    write_script(folder, source)
    done = whyoom(folder, "run", "-o", "run", "--json", "report.json", *flags, *program, **options)
    assert (folder / "report.json").exists(), done.stderr
    report = json.loads((folder / "report.json").read_text())
    return Run(folder, done.returncode, done.stdout, done.stderr, report)


def report_on(folder, recording="run"):
    done = whyoom(folder, "report", "--json", "again.json", recording)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "again.json").read_text())


def start(folder, source, *flags, **options):
    """Like `record`, but returns the running launcher, in a process group of its own."""
    write_script(folder, source)
    return subprocess.Popen(
        [*WHYOOM, "run", "-o", "run", "--json", "report.json", *flags, "train.py"],
        cwd=folder,
        env=ENVIRONMENT,
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        **options,
    )


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def torchrun(ranks):
    """The program's words for train.py on that many ranks, over loopback."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks)]
    return ["--", *launcher, "--master-addr", "127.0.0.1", "--master-port", free_port(), "train.py"]


def build_library(folder, name, *flags):
    """Compile tests/native/<name>.c into a shared library."""
    source = Path(__file__).with_name("native") / f"{name}.c"
    library = folder / f"lib{name}.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, *flags], check=True)
    return library
