"""Runs one program under one tool, and collects the figures that it prints."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
WHYOOM = ["-m", "whyoom"]
TOOLS = {
    "plain": [],
    "whyoom": [*WHYOOM, "run", "-o", "run", "--json", "report.json"],
    "memray": ["-m", "memray", "run", "-q", "-o", "memray.bin"],
    "torch.profiler": [str(BENCH / "subjects/rival.py"), "profiler"],
    "_record_memory_history": [str(BENCH / "subjects/rival.py"), "history"],
}


@dataclass
class Run:
    figures: dict[str, float]
    seconds: float
    written: int
    report: dict
    recordings: list[bytes]


def python(arguments: list[str], folder: str | Path, card: bool = False) -> tuple[str, float]:
    """Its output and its wall time."""
    hidden = {} if card else {"CUDA_VISIBLE_DEVICES": ""}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={"OMP_NUM_THREADS": "1", **os.environ, **hidden},
        text=True,
        capture_output=True,
    )
    if done.returncode:
        raise RuntimeError(
            f"{' '.join(arguments)}: status {done.returncode}\n{done.stderr[-2000:]}"
        )
    return done.stdout, time.perf_counter() - start


def run(tool: str, script: str, *arguments: object, card: bool = False) -> Run:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        out, seconds = python([*TOOLS[tool], str(BENCH / script), *map(str, arguments)], name, card)
        report = folder / "report.json"
        return Run(
            {key: float(value) for key, value in re.findall(r"^(\w+) ([-\d.e]+)$", out, re.M)},
            seconds,
            sum(path.stat().st_size for path in [*folder.glob("run/*"), *folder.glob("*.bin")]),
            json.loads(report.read_text()) if report.exists() else {},
            [path.read_bytes() for path in folder.glob("run/*.whyoom")],
        )
