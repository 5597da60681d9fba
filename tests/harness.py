"""Runs programs under the real `whyoom` command.

Starting Python and importing torch take most of a short run, so `record` and `whyoom` fork both
the launcher and the program from processes that have done that. The program is then not the
launcher's child. A test of start-up, signals, statuses or processes passes `fresh=True`, and
FRESH_PROCESSES=1 does that for every test. `gpu=` takes one of devices.py, and forks too if that
is simulated.
"""

import ast
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from forking import ENVIRONMENT, preloaded_python

WHYOOM = [sys.executable, "-m", "whyoom"]
ALWAYS_FRESH = bool(os.environ.get("FRESH_PROCESSES"))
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


def python_for(script, gpu=None):
    """A forking Python if the script imports torch before it does anything, else the real one."""
    try:
        source = script.read_text()
        statements = ast.parse(source).body
    except (OSError, SyntaxError, ValueError):
        return sys.executable
    opening = itertools.takewhile(
        lambda node: (
            isinstance(node, ast.Import | ast.ImportFrom)
            or isinstance(getattr(node, "value", None), ast.Constant)
        ),
        statements,
    )
    imports = "\n".join(map(ast.unparse, opening))
    if ALWAYS_FRESH or not re.search(r"^(from |import (.*, )?)torch\b", imports, re.MULTILINE):
        return sys.executable
    if gpu and not gpu.preloaded_with:
        return sys.executable
    variables = gpu and gpu.preloaded_with
    # These lead to torch._dynamo, which doubles the heap, and so the cost of looking at it.
    if re.search("optim|dynamo|checkpoint|distributed|profil|FakeTensor|transformers", source):
        return preloaded_python("torch", "torch._dynamo", variables=variables)
    return preloaded_python("torch", variables=variables)


def run_alone(folder, script="train.py", gpu=None):
    """Without whyoom."""
    command = [python_for(folder / script, gpu), script]
    return call(command, folder, gpu and gpu.variables)


def whyoom(folder, *arguments, fresh=False, gpu=None, **options):
    """An `env`, or any other option but `input`, implies `fresh`. So do `fix`, `fit` and `--`."""
    forks = arguments[:1] in [("run",), ("report",), ("explain",)] and not {"--", "-m"} & {
        *arguments
    }
    env = gpu.variables if gpu else {}
    real_gpu = gpu and not gpu.preloaded_with
    if fresh or ALWAYS_FRESH or options.keys() - {"input"} or not forks or real_gpu:
        return call(
            [*WHYOOM, *arguments], folder, env | (options.pop("env", None) or {}), **options
        )
    scripts = [word for word in arguments if str(word).endswith(".py") and arguments[0] == "run"]
    if scripts:
        env = env | {"FORKING_PYTHON": python_for(Path(folder, scripts[0]), gpu)}
    return call(
        [
            preloaded_python("whyoom.cli", "whyoom.commands.*", "whyoom.render.*"),
            "-m",
            "whyoom",
            *arguments,
        ],
        folder,
        env,
        **options,
    )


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
