"""How exact `whyoom fit` is on the simulated GPU, and what it costs. It needs a CUDA build.

The real peaks were measured on an RTX PRO 5000 72GB and published by the FakeGPU project
(github.com/FanBB2333/FakeGPU, MIT licence).
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

GIB = 2**30
QWEN = Path(__file__).resolve().parent / "subjects" / "qwen.py"
REAL_GIB = {
    "update 16": 6.626,
    "update 128": 6.687,
    "update 128 checkpointing": 6.679,
    "update 16 lora": 1.756,
    "update 128 lora": 2.696,
    "update 128 lora checkpointing": 1.876,
    "generate": 15.271,
}
# The cuBLAS workspace of the PyTorch that those runs had.
AS_PUBLISHED = {"CUBLAS_WORKSPACE_CONFIG": ":4096:2:16:8"}
MOST_ERROR, MOST_SECONDS, MOST_RESIDENT = 0.0025, 15, 1.5 * GIB


@dataclass
class Answer:
    fit: dict
    printed_peak: int
    seconds: float
    cpu_seconds: float
    resident: int


def ask(gpu: str, program: list[str], variables: dict[str, str]) -> Answer:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w+") as output:
        command = [sys.executable, "-m", "whyoom", "fit", "--gpu", gpu, "--json", "fit.json"]
        command += ["--budget", "0"]
        start = time.perf_counter()
        child = subprocess.Popen(
            command + program, cwd=folder, env=os.environ | variables, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
        peak = re.search(r"\bpeak (\d+)", text)
        if status or not peak:
            sys.exit(f"{' '.join(program)} failed:\n{text[-2000:]}")
        fit = json.loads(Path(folder, "fit.json").read_text())["fit"]
    return Answer(
        fit, int(peak[1]), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10
    )


def report(text: str, met: bool) -> bool:
    print(text + ("" if met else "  MISSED"), flush=True)
    return met


def compare(program: list[str], real: float) -> bool:
    """The real runs reset their peak after building the model, where `fit` counts that too."""
    answer = ask("RTX PRO 5000 72GB", program, AS_PUBLISHED)
    error = answer.printed_peak / real - 1
    return report(
        f"{' '.join([Path(program[0]).name, *program[1:]]):<58} real {real / GIB:6.3f} GiB, "
        f"simulated {answer.printed_peak / GIB:6.3f} ({error:+.2%}), "
        f"with building {answer.fit['allocated']['likely'] / GIB:6.3f}",
        abs(error) <= MOST_ERROR,
    )


def published(folder: Path | None) -> bool:
    runs = [([str(QWEN), *words.split()], gib * GIB) for words, gib in REAL_GIB.items()]
    if folder:
        rows = json.loads((folder / "expect.json").read_text())
        commands = [row["command"].split() for row in rows]
        runs = [
            ([str(folder.resolve() / script), *words], row["peak"])
            for (script, *words), row in zip(commands, rows, strict=True)
        ]
    return sum(not compare(*run) for run in runs) == 0


def cost() -> bool:
    answer = ask("H100", [str(QWEN), "train"], {})
    return report(
        f"an 8B fine-tune needs {answer.fit['likely'] / GIB:.2f} GiB: answered in "
        f"{answer.seconds:.1f} s ({answer.cpu_seconds:.1f} s of CPU), "
        f"in {answer.resident / GIB:.2f} GiB of RAM",
        answer.seconds <= MOST_SECONDS
        and answer.resident <= MOST_RESIDENT
        and answer.fit["allocated"]["likely"] == answer.printed_peak,
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["published", "cost"])
    parser.add_argument(
        "--programs",
        type=Path,
        metavar="FOLDER",
        help="compare these programs, which print `peak BYTES`, with the real peaks in their "
        'expect.json: [{"command": "train.py --small", "peak": BYTES}]',
    )
    options = parser.parse_args()
    cheap = options.only == "published" or cost()
    exact = options.only == "cost" or published(options.programs)
    return not (cheap and exact)


if __name__ == "__main__":
    sys.exit(main())
