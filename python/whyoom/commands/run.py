"""`whyoom run`: record a program, then report on it."""

import argparse
import contextlib
import functools
import select
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from whyoom.commands.options import Commands, add_command
from whyoom.commands.outputs import add_report_arguments
from whyoom.commands.statuses import FAILED, NOT_JUDGED
from whyoom.errors import WhyoomError
from whyoom.inject.environment import probe_environment
from whyoom.launch.metadata import Launch
from whyoom.launch.process import launch
from whyoom.launch.program import add_program_arguments, program_from
from whyoom.launch.run_dir import make_folder
from whyoom.launch.signals import exit_like
from whyoom.render.text import print_error
from whyoom.simulator.gpus import parse_gpus
from whyoom.sizes import parse_size

if TYPE_CHECKING:
    from whyoom.commands.supervision import Supervisor


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "run",
        "Run a program, unedited, and say what holds its memory.",
        "whyoom run train.py --epochs 3",
        "whyoom run -m package.train",
        "whyoom run --limit 2GiB train.py",
        "whyoom run --simulate 'RTX 4090' train.py",
        "whyoom run --html report.html train.py",
        "whyoom run --fail-on-growth --allow-growth replay_buffer train.py",
        "whyoom run --simulate A100 --fail-on-peak 30GiB train.py",
        "whyoom run -o shared/run1 -- torchrun --nproc-per-node 8 train.py",
    )
    parser.add_argument(
        "-o", dest="folder", type=Path, metavar="DIR", help="record here, not under whyoom-runs"
    )
    parser.add_argument(
        "--limit",
        type=parse_size,
        metavar="SIZE",
        help="cap tensor memory, so that PyTorch raises its out-of-memory error there",
    )
    parser.add_argument(
        "--simulate",
        type=parse_gpus,
        metavar="GPU",
        help="run on a simulated GPU, such as T4, 24GiB or 8xH100, and change no file",
    )
    parser.add_argument(
        "--fail-on-growth",
        action="store_true",
        help=f"if the program succeeds, exit with {FAILED} when memory grows, and with "
        f"{NOT_JUDGED} when the run was too short, or some memory was not watched",
    )
    parser.add_argument(
        "--fail-on-peak",
        type=parse_size,
        metavar="SIZE",
        help=f"if the program succeeds, exit with {FAILED} when its tensors peaked above this, and "
        f"with {NOT_JUDGED} when some of them were not watched",
    )
    add_report_arguments(parser)
    add_program_arguments(parser)
    parser.set_defaults(handler=_run)


def _run(arguments: argparse.Namespace) -> int:
    program = program_from(arguments)
    if arguments.simulate:
        from whyoom.simulator.installation import usable_build

        usable_build()  # a refusal leaves no folder behind
    folder = make_folder(arguments.folder)
    environment = probe_environment(folder, arguments.limit)

    @functools.cache
    def supervisor() -> "Supervisor":
        # Imported while the program starts up, so that it does not wait for that.
        from whyoom.commands.supervision import Supervisor

        return Supervisor(folder, arguments)

    # From here on no failure of ours may cost the job its life or its status.
    def look(own: Launch) -> None:
        with contextlib.suppress(Exception):
            watcher = supervisor()
            # Waiting on a pipe that nobody empties would hold up the job's signals.
            if select.select([], [sys.stderr], [], 0)[1]:
                watcher.warn_early(own)

    if arguments.simulate:
        from whyoom.commands.simulation import launch_simulated

        own = launch_simulated(program.command, arguments.simulate, folder, environment, look)
    else:
        own = launch(program.command, folder, environment, look)
    try:
        verdict = supervisor().conclude(own)
    except Exception as error:
        verdict = NOT_JUDGED
        print_error(WhyoomError(f"the report failed with {error!r}; the recording is in {folder}"))
    checks = arguments.fail_on_growth or arguments.fail_on_peak
    return exit_like(own.status or (verdict if checks else 0))
