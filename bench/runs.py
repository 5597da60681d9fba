"""Runs a program under the tools, and collects the figures that it prints."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import turns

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
    seconds: list[float]  # before the loop, in it and after it; or all in one
    written: int
    report: dict
    recordings: list[bytes]

    @property
    def loop_seconds(self) -> float:
        return self.seconds[1]


def environment(gpu: bool) -> dict[str, str]:
    return {"OMP_NUM_THREADS": "1", **os.environ, **({} if gpu else {"CUDA_VISIBLE_DEVICES": ""})}


def check(process: subprocess.Popen | subprocess.CompletedProcess, errors: str) -> None:
    if process.returncode:
        raise RuntimeError(f"{process.args}: status {process.returncode}\n{errors[-2000:]}")


def python(arguments: list[str], folder: str | Path, gpu: bool = False) -> tuple[str, float]:
    """Its output and its wall time."""
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment(gpu), text=True, capture_output=True)
    check(done, done.stderr)
    return done.stdout, time.perf_counter() - start


def collect(folder: Path, out: str, seconds: list[float]) -> Run:
    report = folder / "report.json"
    return Run(
        {key: float(value) for key, value in re.findall(r"^(\w+) ([-\d.e]+)$", out, re.M)},
        seconds,
        sum(path.stat().st_size for path in [*folder.glob("run/*"), *folder.glob("*.bin")]),
        json.loads(report.read_text()) if report.exists() else {},
        [path.read_bytes() for path in folder.glob("run/*.whyoom")],
    )


def arguments_for(tool: str, script: str, *arguments: object) -> list[str]:
    return [*TOOLS[tool], str(BENCH / script), *map(str, arguments)]


def run(tool: str, *program: object) -> Run:
    with tempfile.TemporaryDirectory() as name:
        out, seconds = python(arguments_for(tool, *program), name)
        return collect(Path(name), out, [seconds])


def run_in_turns(tools: list[str], *program: object, gpu: bool = False) -> dict[str, Run]:
    with tempfile.TemporaryDirectory() as name:
        players = {}
        for tool in tools:
            folder = Path(name, tool)
            folder.mkdir()
            command = [sys.executable, *arguments_for(tool, *program)]
            with (folder / "errors").open("w") as errors:
                players[tool] = turns.enter(
                    command, cwd=folder, env=environment(gpu), stderr=errors
                )
        turns.play(players.values())
        for tool, player in players.items():
            check(player.process, Path(name, tool, "errors").read_text())
        return {
            tool: collect(Path(name, tool), player.output.decode(), player.seconds)
            for tool, player in players.items()
        }
