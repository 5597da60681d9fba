"""What follows a no from `whyoom fit`: the changes that `whyoom fix` would try, measured."""

import argparse
import math
import shlex
import time

from rich.console import Console

from whyoom.commands.searching import treat_signals_as_interrupts
from whyoom.fit.answer import Fit, is_lower_bound
from whyoom.fix.fitting.fitter import Fitter
from whyoom.fix.fitting.room import ran_out
from whyoom.fix.fitting.summary import summarize_fitting
from whyoom.fix.model import FixData
from whyoom.fix.patch import Patch
from whyoom.fix.render import Progress, print_outcome
from whyoom.fix.runner import Runner
from whyoom.render.layout import print_headline
from whyoom.secrets import mask_command
from whyoom.simulator.gpus import GpuSpec

# For how long a run goes on once it has made a few updates.
_PATIENCE = 10


def _fix_command(arguments: argparse.Namespace, *options: str) -> str:
    own = [word for name in arguments.mine for word in ("--mine", name)]
    module = ["-m", *arguments.module] if arguments.module else []
    words = ["whyoom", "fix", *options, *own, *module, *arguments.program]
    return f"`{shlex.join(mask_command(words))}`"


def _name(gpus: GpuSpec) -> str:
    name = gpus.gpu.name or f"{gpus.gpu.capacity >> 20}MiB"
    return f"{gpus.count}x{name}" if gpus.count > 1 else name


def _runs_out_only_later(fit: Fit) -> bool:
    step = fit["growth"] and fit["growth"]["fills_at_step"]
    return bool(step and step > fit["trial"]["steps"] and not is_lower_bound(fit))


def _measure(command: list[str], arguments: argparse.Namespace, console: Console) -> FixData | None:
    """None if the program had not run out of memory when the time did."""
    treat_signals_as_interrupts()
    deadline = time.monotonic() + arguments.budget
    progress = Progress(console)
    runner = Runner(command, None, progress.announce, progress.update, arguments.gpu)
    try:
        before = runner.run("unpatched", Patch(), lambda *_: time.monotonic() > deadline)
        if not ran_out(before.report):
            return None
        left = deadline - time.monotonic()
        fitting = Fitter(runner, before, _PATIENCE, left, progress.measured).run()
    finally:
        progress.erase()
    fix = summarize_fitting(before, fitting)
    print_outcome(console, {**before.report, "fix": fix})
    return fix


def add_options(
    fit: Fit, command: list[str], arguments: argparse.Namespace, console: Console
) -> None:
    """Shows them, and notes them in `fit`. Where none can be measured, it says what to run."""
    console.print()
    if not fit["simulated"]:
        room = max((fit["capacity"] - fit["context"]["likely"]) >> 20, 1)
        on_cpu = _fix_command(arguments, "--limit", f"{room}MiB")
        print_headline(console, f"to measure on the CPU what would make it fit, run {on_cpu}")
        return
    on_gpu = _fix_command(arguments, "--gpu", _name(arguments.gpu))
    if _runs_out_only_later(fit):
        print_headline(console, f"to look for a patch that ends the growth, run {on_gpu}")
        return
    most = f", for {arguments.budget:g} s at most" if arguments.budget < math.inf else ""
    print_headline(console, f"measuring what would make it fit{most}; `--budget 0` skips this")
    fix = _measure(command, arguments, console)
    fit["options"] = fix["options"] if fix else []
    if not fix:
        print_headline(
            console, "nothing was measured: it ended, or the time did, before it ran out of memory"
        )
    elif fix["patch"]:
        print_headline(console, f"to get the patch, run {on_gpu}")
