"""`whyoom run --simulate`: the job as a trial run on simulated GPUs."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from whyoom.launch.metadata import Launch
from whyoom.launch.process import launch
from whyoom.launch.sandbox import describe_limits
from whyoom.render.console import open_console
from whyoom.render.layout import print_headline
from whyoom.report.messages.simulation import gpu_name
from whyoom.simulator.gpus import GpuSpec
from whyoom.simulator.job import SimulatedJob
from whyoom.simulator.ranks import spans_machines
from whyoom.simulator.summary import save_summary


def launch_simulated(
    command: list[str],
    gpus: GpuSpec,
    folder: Path,
    environment: Mapping[str, str],
    while_running: Callable[[Launch], None],
) -> Launch:
    """The ranks of one machine all run. A larger job is run as its rank 0."""
    with SimulatedJob(command, gpus, spans_machines(command, gpus), [folder]) as job:

        def save() -> None:
            with contextlib.suppress(OSError):
                save_summary(folder, job.summary())

        def look(own: Launch) -> None:
            save()
            while_running(own)

        print_headline(
            open_console(sys.stderr),
            f"the GPU is simulated ({gpu_name(job.summary())}), so the numbers that the program "
            f"prints mean nothing. {describe_limits()}",
        )
        save()
        own = launch(job.command, folder, job.environment(environment), look, typed_as=command)
        save()
    return own
