"""The allocator model against PyTorch's own allocator, on the simulated GPU."""

import ctypes
import json
import random
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from harness import build_library, call, write_script
from whyoom.fit.settings import read_allocator
from whyoom.simulator.gpus import CONTEXT_BYTES, Gpu, GpuSpec
from whyoom.simulator.simulation import Simulation

pytestmark = pytest.mark.simulated
SOURCE = Path(__file__).parents[1] / "src"
ROOM = 2**30
PLAIN = "expandable_segments:False"
SETTINGS = [
    PLAIN,
    "expandable_segments:True",
    f"{PLAIN},max_split_size_mb:40",
    f"{PLAIN},roundup_power2_divisions:4",
    f"{PLAIN},roundup_power2_divisions:[4:8,16:2,>:4]",
    f"{PLAIN},max_split_size_mb:40,max_non_split_rounding_mb:64",
    f"{PLAIN},large_segment_size_mb:48",
    f"{PLAIN},large_segment_size_mb:48,max_split_size_mb:64",
    "expandable_segments:True,large_segment_size_mb:48",
]
# Options keep their values from one setting to the next, so each setting gets a process.
REAL = """
    import json, os, sys, torch

    def replay(calls, streams):
        live, done = {}, 0
        torch.cuda.reset_peak_memory_stats()
        try:
            for name, size, stream in calls:
                if size:
                    live[name] = torch.cuda.caching_allocator_alloc(size, 0, streams[stream])
                elif name:
                    torch.cuda.caching_allocator_delete(live.pop(name))
                else:
                    torch.cuda.empty_cache()
                done += 1
        except torch.OutOfMemoryError:
            pass
        figures = [done, torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
        for address in live.values():
            torch.cuda.caching_allocator_delete(address)
        torch.cuda.empty_cache()
        return figures

    for settings, sequences in json.load(sys.stdin).items():
        if os.fork():
            os.wait()
            continue
        try:
            torch.cuda.memory._set_allocator_settings(settings)
        except (RuntimeError, ValueError):  # This PyTorch is older than the option.
            os._exit(0)
        streams = [torch.cuda.current_stream(), torch.cuda.Stream()]
        print(json.dumps([settings, [replay(calls, streams) for calls in sequences]]), flush=True)
        os._exit(0)
"""


def sequence(seed):
    """Sizes repeat, as a model's do, so that free blocks tie."""
    draw = random.Random(seed)
    sizes = [int(2 ** draw.uniform(draw.choice([8, 20]), 27.5)) for _ in range(16)]
    names, streams = draw.randint(20, 90), draw.randint(1, 2)
    calls, live = [], set()
    for _ in range(400):
        name = 0 if draw.random() < 0.005 else draw.randint(1, names)
        frees = name in live or not name
        calls.append((name, 0 if frees else draw.choice(sizes), draw.randrange(streams)))
        live ^= {name}
    return calls


def words(numbers):
    return (ctypes.c_uint64 * len(numbers))(*numbers)


def modelled(library, settings, calls):
    *options, divisions = read_allocator({"PYTORCH_ALLOC_CONF": settings}).values()
    figures = words([0, 0, 0])
    library.replay(
        words([*options, *(divisions or [0] * 16)]),
        ctypes.c_uint64(ROOM),
        words([number for each in calls for number in each]),
        ctypes.c_size_t(len(calls)),
        figures,
    )
    return list(figures)


def test_the_model_fails_where_pytorch_does_and_has_its_peaks(tmp_path):
    sources = [*SOURCE.glob("allocator/*.c"), SOURCE / "base/alloc.c", SOURCE / "base/map.c"]
    flags = ["-D_GNU_SOURCE", f"-I{SOURCE}", *sources]
    library = ctypes.CDLL(build_library(tmp_path, "replay", *flags))
    work = {each: [sequence(f"{each}{n}") for n in range(30)] for each in SETTINGS}
    write_script(tmp_path, REAL)
    with Simulation(GpuSpec(Gpu(None, ROOM + CONTEXT_BYTES))) as simulation:
        environment = simulation.environment({})
        done = call(
            [sys.executable, "train.py"],
            tmp_path,
            environment | {"CUDA_VISIBLE_DEVICES": "0"},
            input=json.dumps(work),
        )
    real = dict(map(json.loads, done.stdout.splitlines()))
    release = tuple(map(int, version("torch").split(".")[:2]))
    assert real.keys() >= set(SETTINGS if release >= (2, 14) else SETTINGS[:5]), done.stderr
    assert {each: [modelled(library, each, calls) for calls in work[each]] for each in real} == real
    for figures in real.values():
        assert {ended == 400 for ended, _, _ in figures} == {True, False}
