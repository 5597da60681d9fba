"""The GPUs that one test can run on: the machine's own, or a simulated one of either chip.

A simulated one is put in the real one's place, with no `--simulate`, so whyoom cannot tell them
apart. It computes no values: what a program reads back from it is zeros.
"""

import atexit
import functools
from dataclasses import dataclass

import pytest

from forking import ENVIRONMENT
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.simulation import Simulation


@dataclass(frozen=True)
class Device:
    name: str
    model: str | None = None

    @functools.cached_property
    def variables(self):
        """What a process needs in its environment to see this GPU, and no other."""
        visible = {"CUDA_VISIBLE_DEVICES": "0"}
        if not self.model:
            return visible
        simulation = Simulation(parse_gpus(self.model)).__enter__()
        atexit.register(simulation.__exit__)
        return simulation.environment(ENVIRONMENT) | visible

    @property
    def preloaded_with(self):
        """The variables of a process to fork from, or None if each program must start afresh.

        The simulator reads its settings when CUDA starts, so one process serves both chips.
        """
        return SM_86.variables if self.model else None


REAL = Device("real")
SM_86 = Device("sm_86", "RTX 3090")
# PyTorch gives this one cuBLAS workspaces four times as large, and other attention kernels.
SM_90 = Device("sm_90", "H100")
SIMULATED = (SM_86, SM_90)


def on_each_gpu(*quick, values=(), name=""):
    """Parameters for `gpu`, with `values` after it. `make test` runs only the `quick` ones."""
    marks = {REAL: [pytest.mark.gpu]} | {
        device: [pytest.mark.simulated] + ([] if device in quick else [pytest.mark.slow])
        for device in SIMULATED
    }
    return [
        pytest.param(device, *values, marks=marks[device], id=f"{name}-{device.name}".lstrip("-"))
        for device in marks
    ]


def each_gpu(*quick):
    return pytest.mark.parametrize("gpu", on_each_gpu(*quick))
