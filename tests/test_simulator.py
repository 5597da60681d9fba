"""PyTorch's CUDA build on the simulated GPU. Each program runs once, for all of its checks."""

import ast
import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.ranks import one_rank
from whyoom.simulator.simulation import Simulation

pytestmark = pytest.mark.simulated

PROGRAMS = Path(__file__).parent / "programs" / "simulator"
TORCHRUN = (sys.executable, "-m", "torch.distributed.run")


@dataclass(frozen=True)
class Job:
    program: str
    gpus: str
    launcher: tuple = (sys.executable,)
    alone: bool = False
    allocator: str = ""


MEMORY = Job("memory.py", "2xRTX 3090")
LAYERS = Job("layers.py", "2xH100")
POOL = Job("pool.py", "T4", allocator="backend:cudaMallocAsync")
TWO_RANKS = Job("distributed.py", "2xA100", (*TORCHRUN, "--standalone", "--nproc-per-node=2"))
ONE_OF_64 = Job("distributed.py", "H100", (*TORCHRUN, "--nnodes=8", "--nproc-per-node=8"), True)
COMPILED = Job("compiled.py", "RTX 4090")
JOBS = {
    MEMORY: "memory",
    LAYERS: "layers",
    POOL: "pool",
    TWO_RANKS: "two-ranks",
    ONE_OF_64: "one-of-64",
    COMPILED: "compiled",
}
GUESSES = {
    MEMORY: [],
    LAYERS: ["recurrent", "dropout", "cuSOLVER", "cuFFT", "cuSPARSE"],
    TWO_RANKS: ["NCCL"],
    ONE_OF_64: ["NCCL"],
}


@functools.cache
def outcome(job):
    """Each check's traceback or None, the calls that were not modelled, and the guesses."""
    command, gpus = [*job.launcher, str(PROGRAMS / job.program)], parse_gpus(job.gpus)
    variables = {"PYTORCH_CUDA_ALLOC_CONF": job.allocator, "OMP_NUM_THREADS": "1"}
    if job.alone:
        rank = one_rank(command, gpus)
        command, gpus, variables = rank.command, rank.gpus, variables | rank.variables
    with Simulation(gpus, job.alone, values=job.program == "distributed.py") as simulation:
        environment = simulation.environment(os.environ | variables)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        results = {}
        for line in done.stdout.splitlines():
            for check, failure in json.loads(line).items() if line.startswith("{") else ():
                results[check] = results.get(check) or failure
        return results, simulation.unmodelled(), simulation.guessed()


def marks_of(job):
    """A job's tests go to one worker, so that they share its run."""
    group = pytest.mark.xdist_group(f"simulator-{JOBS[job]}")
    return [group, pytest.mark.slow] if job in (TWO_RANKS, COMPILED) else [group]


def checks(job):
    """The functions that the program passes to `run`."""
    tree = ast.parse((PROGRAMS / job.program).read_text())
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    (call,) = (node for node in calls if getattr(node.func, "id", None) == "run")
    return [
        pytest.param(job, each.id, id=f"{JOBS[job]}-{each.id}", marks=marks_of(job))
        for each in call.args
    ]


@pytest.mark.parametrize(("job", "check"), [each for job in JOBS for each in checks(job)])
def test_check(job, check):
    results, unmodelled, _ = outcome(job)
    assert results[check] is None, results[check]
    assert unmodelled == []


@pytest.mark.parametrize(
    "job", [pytest.param(job, id=JOBS[job], marks=marks_of(job)) for job in GUESSES]
)
def test_guesses_are_named_only_where_they_are_made(job):
    guesses = outcome(job)[2]
    assert all(any(library in guess for guess in guesses) for library in GUESSES[job]), guesses
    # The layers make more guesses than are listed.
    assert job is LAYERS or len(guesses) == len(GUESSES[job]), guesses
