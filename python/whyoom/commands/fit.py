"""`whyoom fit`: would the program fit on a given GPU?"""

import argparse
import re
import sys

from rich.console import Console

from whyoom.commands.fit_options import add_options
from whyoom.commands.options import Commands, add_command, write_json
from whyoom.commands.searching import check_seconds
from whyoom.errors import WhyoomError
from whyoom.fit.answer import Fit
from whyoom.fit.assumptions import list_assumptions
from whyoom.fit.common_gpus import answer_for_common_gpus
from whyoom.fit.largest import PLACEHOLDER, answer_for_largest
from whyoom.fit.render import describe_attempt, show_fit
from whyoom.fit.runner import InterruptedRunError
from whyoom.fit.verdict import Job, answer_for
from whyoom.launch.program import add_program_arguments, program_from
from whyoom.launch.sandbox import describe_limits
from whyoom.launch.signals import exit_like
from whyoom.render.console import open_console
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.installation import has_cuda_build

_MOST_STEPS = 100_000
_DEFAULT_BUDGET = 300


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "fit",
        "Run a few steps of a program, with or without a GPU, and say whether it fits on a GPU.",
        "whyoom fit --gpu 8GiB train.py --batch-size 64",
        "whyoom fit --gpu T4 --largest train.py --batch-size {n}",
        "whyoom fit -m package.train",
        "whyoom fit --gpu 64xH100 --steps 20 -- torchrun --nproc-per-node 8 train.py",
    )
    parser.add_argument(
        "--gpu",
        type=parse_gpus,
        metavar="GPU",
        help="such as T4, 24GiB or 8xH100; without it, list the common GPUs on which it fits",
    )
    parser.add_argument(
        "--largest",
        action="store_true",
        help="find the largest number that fits in place of {n} in the program's arguments",
    )
    parser.add_argument(
        "--steps", type=_parse_steps, metavar="N", help="run this many steps, not just a few"
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=_DEFAULT_BUDGET,
        metavar="SECONDS",
        help="if it does not fit, measure changes for this long; 0 skips it (default: %(default)s)",
    )
    add_program_arguments(parser)
    parser.set_defaults(handler=_answer)


def _parse_steps(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or not 2 <= int(text) <= _MOST_STEPS:
        raise WhyoomError(f"--steps takes a whole number from 2 to {_MOST_STEPS}, not {text!r}")
    return int(text)


def _check(arguments: argparse.Namespace, job: Job) -> None:
    check_seconds(arguments, "budget")
    if arguments.largest and not arguments.gpu:
        raise WhyoomError("--largest needs a GPU to fill, as in `--gpu T4`")
    if arguments.largest and not any(PLACEHOLDER in word for word in job.command[1:]):
        raise WhyoomError(
            "--largest needs {n} in the program's arguments, as in `train.py --batch-size {n}`"
        )
    if not arguments.largest and any(re.fullmatch(r"(.*=)?\{n\}", word) for word in job.command):
        raise WhyoomError("to find the largest {n}, put --largest before the program")
    if arguments.gpu and arguments.gpu.count > 1 and not job.simulate:
        raise WhyoomError(
            "several GPUs can only be simulated, which needs a PyTorch that was built for CUDA 12 "
            "or later; with this one, name one GPU and start the ranks with `-- torchrun`"
        )


def _find(arguments: argparse.Namespace, job: Job, console: Console) -> Fit:
    def say(text: str) -> None:
        console.print(text, style="dim", soft_wrap=True, markup=False, highlight=False)

    say(describe_limits())
    if job.simulate:
        say("The GPU is simulated, so the numbers that the program prints mean nothing.")
    if arguments.largest:
        return answer_for_largest(job, arguments.gpu, lambda *run: say(describe_attempt(*run)))
    if arguments.gpu:
        return answer_for(job, arguments.gpu, say)
    return answer_for_common_gpus(job, say)


def _answer(arguments: argparse.Namespace) -> int:
    job = Job(program_from(arguments).command, arguments.steps, has_cuda_build())
    _check(arguments, job)
    console = open_console(sys.stderr)
    try:
        fit = _find(arguments, job, console)
    except InterruptedRunError as interruption:
        return exit_like(*interruption.args)
    fit["assumptions"] = list_assumptions(fit)
    report = {"format": 1, "command": job.command, "simulated": fit["simulated"], "fit": fit}
    try:
        show_fit(console, fit, job.simulate)
        if arguments.gpu and arguments.budget and not (fit["fits"] or arguments.largest):
            add_options(fit, job.command, arguments, console)
    finally:
        write_json(arguments.json, report)
    return 0
