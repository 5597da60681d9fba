"""`whyoom fit`: would the program fit on a given GPU?"""

import argparse
import json
import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

from whyoom import _fit
from whyoom.commands.options import Commands, add_command, check_writable, write_json
from whyoom.errors import WhyoomError
from whyoom.fit.gpus import Gpu, parse_gpu
from whyoom.fit.render import list_assumptions, show_fit
from whyoom.fit.runner import run_trial
from whyoom.launch.program import add_program_arguments, program_from
from whyoom.launch.sandbox import Sandbox, describe_limits
from whyoom.launch.signals import exit_like
from whyoom.render.console import open_console

_MOST_STEPS = 100_000
_SETTINGS_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF")


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "fit",
        "Run a few steps of a program, with or without a GPU, and say whether it fits on a GPU.",
        "whyoom fit --gpu 8GiB train.py --batch-size 64",
        "whyoom fit --gpu 'RTX 4090' -m package.train",
        "whyoom fit --gpu A100-80GB --steps 500 -- torchrun --nproc-per-node 2 train.py",
    )
    parser.add_argument(
        "--gpu", required=True, type=parse_gpu, metavar="SIZE_OR_NAME", help="the GPU to fit on"
    )
    parser.add_argument(
        "--steps", type=_parse_steps, metavar="N", help="run this many steps, not just a few"
    )
    add_program_arguments(parser)
    parser.set_defaults(handler=_answer)


def _parse_steps(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or not 2 <= int(text) <= _MOST_STEPS:
        raise WhyoomError(f"--steps takes a whole number from 2 to {_MOST_STEPS}, not {text!r}")
    return int(text)


def _judge(folder: Path, gpu: Gpu) -> dict[str, Any]:
    settings = next(filter(None, map(os.environ.get, _SETTINGS_VARIABLES)), "").replace(" ", "")
    split = re.search(r"max_split_size_mb:([0-9]{1,9})", settings)
    allocator: dict[str, Any] = {
        "expandable": "expandable_segments:True" in settings,
        "max_split_size": max(int(split[1]), 20) << 20 if split else 0,
    }
    try:
        recordings = [path.read_bytes() for path in sorted(folder.glob("*.whyoom"))]
        fit = json.loads(
            _fit.verdict(recordings, gpu.capacity, generation=gpu.generation, **allocator)
        )
    except (OSError, ValueError) as error:
        raise WhyoomError(f"cannot read the trace of the run: {error}") from error
    return {**fit, "card": gpu.name, "allocator": allocator} if fit else {}


def _answer(arguments: argparse.Namespace) -> int:
    program = program_from(arguments)
    check_writable(arguments.json)
    console = open_console(sys.stderr)
    with Sandbox() as sandbox:
        console.print(describe_limits(), style="dim", soft_wrap=True)
        status = run_trial(program.command, sandbox, arguments.gpu.capacity, arguments.steps)
        fit = _judge(sandbox.folder, arguments.gpu)
    if status in (-signal.SIGINT, -signal.SIGTERM):
        return exit_like(status)
    cut_short = status != 0 and (not fit or fit["trial"]["end"] in ("ended", "unfinished"))
    # What a failed run had taken until then can still rule the GPU out.
    if cut_short and not (fit and fit["low"] > fit["capacity"]):
        how = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise WhyoomError(f"the program {how} before enough steps had run, so there is no answer")
    if not fit:
        raise WhyoomError("the program made no PyTorch tensors, so there is nothing to fit")
    if cut_short:
        fit["trial"]["end"] = "failed"
    elif fit["trial"]["end"] == "unfinished":
        fit["trial"]["end"] = "stopped"
    fit["assumptions"] = list_assumptions(fit)
    write_json(arguments.json, {"format": 1, "command": program.command, "fit": fit})
    show_fit(console, fit)
    return 0
