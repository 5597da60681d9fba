"""Attaches to one job again and again, and compares its output with that of a run alone."""

import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from runs import BENCH, WHYOOM, environment, python

SUBJECT = str(BENCH / "subjects/attached.py")
PATIENCE_SECONDS = 120
KILLED_SHARE = 0.2


@dataclass
class Rounds:
    seconds: list[float] = field(default_factory=list)  # of a whole command, less its watch
    pauses: list[float] = field(default_factory=list)
    begun: int = 0
    killed: int = 0
    epochs: int = 0


def attach(pid, folder, draw, rounds):
    """The command is killed in some rounds, at any moment up to the usual end."""
    watch, killed_at = draw.uniform(0, 0.5), draw.random() if draw.random() < KILLED_SHARE else None
    time.sleep(draw.uniform(0, 0.2))
    words = ["attach", "--seconds", str(watch), "--json", "report.json", str(pid)]
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *WHYOOM, *words],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as command:
        try:
            if killed_at is not None and rounds.seconds:
                time.sleep(killed_at * rounds.seconds[-1])
                rounds.killed += command.poll() is None
                return
            errors = command.communicate(timeout=PATIENCE_SECONDS)[1]
        except subprocess.TimeoutExpired:
            raise RuntimeError("whyoom attach hung") from None
        finally:
            command.kill()
    if command.returncode:
        raise RuntimeError(errors)
    rounds.seconds.append(time.perf_counter() - start - watch)
    processes = json.loads(Path(folder, "report.json").read_text())["processes"]
    (process,) = [process for process in processes if process["pid"] == pid]
    if not process["inventory"]["complete"] or process["stopped_because"]:
        raise RuntimeError(process["census_failure"] or process["stopped_because"])
    rounds.pauses.append(process["events"][0]["took_ms"] / 1000)


def attach_often(count):
    draw, rounds = random.Random(0), Rounds()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w+") as output:
        with subprocess.Popen(
            [sys.executable, SUBJECT],
            env=environment(False),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        ) as job:
            try:
                while job.poll() is None and not Path(output.name).stat().st_size:
                    time.sleep(0.1)
                while rounds.begun < count:
                    rounds.begun += 1
                    attach(job.pid, folder, draw, rounds)
                job.communicate(timeout=PATIENCE_SECONDS)
            except (RuntimeError, subprocess.TimeoutExpired) as error:
                ending = Path(output.name).read_text()[-2000:]
                raise RuntimeError(f"round {rounds.begun}: {error}\n{ending}") from None
            finally:
                job.kill()
        text = Path(output.name).read_text()
        rounds.epochs = len(text.splitlines())
        if job.returncode or text != python([SUBJECT, str(rounds.epochs)], folder)[0]:
            raise RuntimeError(f"status {job.returncode}, or changed output:\n{text[-2000:]}")
    return rounds
