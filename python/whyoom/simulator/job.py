"""A trial run on simulated GPUs."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from whyoom.launch.sandbox import Sandbox
from whyoom.simulator.gpus import GpuSpec
from whyoom.simulator.ranks import OneRank, one_rank
from whyoom.simulator.simulation import Simulation
from whyoom.simulator.summary import Simulated
from whyoom.simulator.unknown_values import depends_on_values
from whyoom.sizes import format_size


class SimulatedJob:
    """Inside its `with` block, start `command` in `environment()`.

    The job's changes to files are thrown away, except in our own `writable` folders and in
    `folder`, which goes with the block. With `alone`, rank 0 stands for all ranks.
    """

    command: list[str]
    folder: Path

    def __init__(
        self, command: Sequence[str], gpus: GpuSpec, alone: bool, writable: Sequence[Path] = ()
    ) -> None:
        self._rank = one_rank(command, gpus) if alone else OneRank(list(command), {}, gpus)
        self._simulation = Simulation(self._rank.gpus, bool(self._rank.variables), values=True)
        self._writable = writable

    def __enter__(self) -> "SimulatedJob":
        with contextlib.ExitStack() as stack:
            simulation = stack.enter_context(self._simulation)
            self.sandbox = stack.enter_context(Sandbox([*self._writable, simulation.folder]))
            self.command = self.sandbox.command(self._rank.command)
            self.folder = self.sandbox.folder
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        contained = self.sandbox.environment({**environment, **self._rank.variables})
        return self._simulation.environment(contained)

    def summary(self) -> Simulated:
        """As far as the job has got."""
        simulation, gpus = self._simulation, self._rank.gpus
        lines = depends_on_values(simulation.folder)
        unmodelled, guessed = simulation.unmodelled(), simulation.guessed()
        return {
            "gpu": gpus.gpu.name or format_size(gpus.gpu.capacity),
            "count": gpus.count,
            "one_rank": simulation.one_rank,
            "exact": not (lines or unmodelled or guessed),
            "depends_on_values": lines,
            "unmodelled": unmodelled,
            "guessed": guessed,
        }
