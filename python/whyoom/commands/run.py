"""`whyoom run`: record a program, then report on it."""

import argparse
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from whyoom.commands.options import Commands, add_command
from whyoom.commands.outputs import add_report_arguments, check_outputs
from whyoom.folders import make_folder
from whyoom.launcher import launch, probe_environment
from whyoom.program import add_program_arguments, program_from
from whyoom.signals import exit_like
from whyoom.sizes import parse_size

if TYPE_CHECKING:
    from whyoom.commands.supervision import Supervisor

# With --fail-on-growth, in place of the program's 0. Programs seldom use these themselves.
GREW = 86
NOT_JUDGED = 87


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "run",
        "Run a program, unedited, and say what holds its memory.",
        "whyoom run train.py --epochs 3",
        "whyoom run -m package.train",
        "whyoom run --limit 2GiB train.py",
        "whyoom run --html report.html train.py",
        "whyoom run --fail-on-growth --allow-growth replay_buffer train.py",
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
        "--fail-on-growth",
        action="store_true",
        help=f"if the program succeeds, exit with {GREW} when memory grows, and with "
        f"{NOT_JUDGED} when the run is too short to tell",
    )
    add_report_arguments(parser)
    add_program_arguments(parser)
    parser.set_defaults(handler=_run)


def _run(arguments: argparse.Namespace) -> int:
    program = program_from(arguments)
    check_outputs(arguments)
    folder = make_folder(arguments.folder)
    environment = probe_environment(folder, arguments.limit)

    @functools.cache
    def supervisor() -> "Supervisor":
        # Imported while the program starts up, so that it does not wait for that.
        from whyoom.commands.supervision import Supervisor

        return Supervisor(folder, arguments)

    own = launch(program.command, folder, environment, lambda own: supervisor().warn_early(own))
    verdict = {True: GREW, False: 0, None: NOT_JUDGED}[supervisor().conclude(own)]
    return exit_like(own.status or (verdict if arguments.fail_on_growth else 0))
