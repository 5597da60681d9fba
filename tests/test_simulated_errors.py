"""Out-of-memory errors and `--limit` on simulated GPUs of 4 GiB.

Importing PyTorch is the cost, so a program forks for each of its scenes before CUDA starts.
"""

import json
import os
import subprocess
import sys
import textwrap

import pytest

from harness import build_library, record, write_script
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.simulation import Simulation

pytestmark = pytest.mark.simulated

MIB = 1 << 20
# It leaves the second GPU too full for a context, and the next two with some 650 and 250 MiB.
NEIGHBOUR = """
    import ctypes
    cuda, block = ctypes.CDLL(None), ctypes.c_void_p()
    for index, mib in [(1, 3600), (2, 2600), (3, 3000)]:
        assert cuda.cudaSetDevice(index) == 0
        assert cuda.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(mib << 20)) == 0
    print(flush=True)
    input()
"""
OPENING = """
import functools, json, os, torch
block = functools.partial(torch.empty, 1 << 18, device="cuda")  # of so many MiB
def expand():
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
def scene(function):
    if os.fork():
        assert os.wait()[1] == 0
        return
    try:
        result = function()
    except RuntimeError as error:
        result = str(error)
    print(json.dumps([function.__name__, [os.getpid(), result]]), flush=True)
    os._exit(0)
"""
UNLIMITED = """
    @scene
    def crowded():
        block(1024, device="cuda:2")
    @scene
    def switching():
        block(1)
        torch.cuda.set_device(1)
    @scene
    def cache_leaves_no_handle():
        x = block(1)[:4, 0].view(2, 2)
        block(3600)
        x @ x
    @scene
    def graph():
        x, graph = block(256), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            total = [x + 1 for _ in range(10)][0].sum()
        block(1024)
    @scene
    def graphs_kept():
        x, graphs = block(32), []
        while True:
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1]):
                (x + 1).exp()
    @scene
    def own_cap():
        torch.cuda.set_per_process_memory_fraction(0.25)
        block(1500)
    @scene
    def cap_on_another_gpu():
        torch.cuda.set_per_process_memory_fraction(0.0625, 2)
        torch.cuda.set_device(0)
        try:
            block(300, device="cuda:2")
        except RuntimeError:
            return torch.cuda.current_device()
    @scene
    def built():
        torch.nn.Sequential(*[torch.nn.Linear(4096, 4096, device="cuda") for _ in range(80)])
    @scene
    def moved():
        layers = [torch.nn.Linear(16384, 16384, device="meta") for _ in range(5)]
        torch.nn.Sequential(*layers).to_empty(device="cuda")
    @scene
    def model_then_data():
        model = torch.nn.Linear(32768, 16384, device="cuda")
        block(2048)
    @scene
    def pieces():
        block(3000)
        kept = list(map(block, [30] * 100))[::2]
        block(1000)
    @scene
    def expandable_pieces():
        expand()
        kept = list(map(block, [10] * 340))[::2]
        block(1000)
    @scene
    def start_of_backward():
        x = block(1500).requires_grad_()
        x.exp().backward(x)
    @scene
    def expandable_step():
        expand()
        x = block(1000).requires_grad_()
        x.exp().exp().exp().sum().backward()
    @scene
    def expandable_leak():
        expand()
        model, outputs = torch.nn.Linear(1024, 1024, bias=False, device="cuda"), []
        while True:
            output = model.weight.exp().repeat(4, 1)
            output.sum().backward()
            outputs.append(output.detach())
"""
LIMITED = """
    @scene
    def larger_cap():
        torch.cuda.set_per_process_memory_fraction(0.9)
        kept = [block(200), block(200), block(200)]
    @scene
    def smaller_cap():
        torch.cuda.set_per_process_memory_fraction(0.0625)
        block(300)
    @scene
    def each_gpu():
        block(1)
        kept = [block(300, device="cuda:2"), block(300, device="cuda:2")]
    @scene
    def crowded():
        block(400, device="cuda:3")
    @scene
    def contexts():
        block(1, device="cuda:2")
        return torch.cuda.current_device(), list(map(torch._C._cuda_hasPrimaryContext, range(4)))
    @scene
    def data_on_the_host():
        model, data = torch.nn.Linear(8, 8), block(600, device="cpu")
        return list(model.cuda()(data[:8, 0].cuda()).shape)
    @scene
    def leak():
        model, outputs = torch.nn.Linear(512, 512).cuda(), []
        while True:
            output = model(torch.ones(1024, 512, device="cuda"))
            output.sum().backward()
            outputs.append(output.detach())
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """The environment of four GPUs, and the id of a process that has filled three."""
    folder = tmp_path_factory.mktemp("neighbour")
    write_script(folder, NEIGHBOUR, "serve.py")
    with Simulation(parse_gpus("4 x 4GiB")) as simulation:
        environment = simulation.environment(os.environ) | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}
        command = [sys.executable, "-u", folder / "serve.py", "--login", "hunter2"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, **pipes) as neighbour:
            assert neighbour.stdout.readline()
            yield environment, neighbour.pid
            neighbour.communicate(b"\n")


class Scenes:
    def __init__(self, folder, source, *flags, env):
        self.run = record(folder, OPENING + textwrap.dedent(source), *flags, env=env)
        assert self.run.status == 0, self.run.err
        self._ends = dict(map(json.loads, self.run.out.splitlines()))

    def result(self, name):
        return self._ends[name][1]

    def findings(self, name):
        processes = self.run.report["processes"]
        pid = self._ends[name][0]
        return [each for each in self.run.findings if processes[each["process"]]["pid"] == pid]

    def error(self, name):
        return self.findings(name)[0]["error"]


@pytest.fixture(scope="module")
def unlimited(machine, tmp_path_factory):
    folder, (environment, _) = tmp_path_factory.mktemp("unlimited"), machine
    preload = f"{build_library(folder, 'no_cublas')}:{environment['LD_PRELOAD']}"
    return Scenes(folder, UNLIMITED, env=environment | {"LD_PRELOAD": preload})


@pytest.fixture(scope="module")
def limited(machine, tmp_path_factory):
    return Scenes(tmp_path_factory.mktemp("limited"), LIMITED, "--limit", "512MiB", env=machine[0])


def test_the_process_that_left_no_room_for_a_context_is_named(tmp_path, machine):
    environment, neighbour = machine
    source = "import torch\nmodel = torch.nn.Linear(8, 8).cuda()\n"
    run = record(tmp_path, source, env=environment | {"CUDA_VISIBLE_DEVICES": "1"})
    (finding,) = run.findings
    error, command = finding["error"], f"{os.path.basename(sys.executable)} serve.py"
    assert (run.status, run.report["end"]["how"]) == (1, "out-of-memory")
    assert "CUDA error: out of memory" in run.err
    assert (error["cause"], error["outside_allocator"]) == ("other-process", True)
    assert (finding["memory"], finding["blame"]["line"]) == ("cuda:0", 2)
    held = error["capacity"] - error["free"]
    assert error["other_processes"] == [{"pid": neighbour, "bytes": held, "command": command}]
    assert f"pid {neighbour} (`{command}`) has 3.93 GiB" in finding["summary"]
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "run").iterdir())


@pytest.mark.parametrize(
    ("scene", "memory", "cause"),
    [
        ("crowded", "cuda:2", "other-process"),
        ("switching", "cuda:1", "other-process"),
        ("cache_leaves_no_handle", "cuda:0", "outside-allocator"),
        ("graph", "cuda:0", "private-pools"),
        ("graphs_kept", "cuda:0", "growth"),
        ("own_cap", "cuda:0", "fraction"),
        ("cap_on_another_gpu", "cuda:2", "fraction"),
        ("built", "cuda:0", "model-too-large"),
        ("moved", "cuda:0", "model-too-large"),
        ("model_then_data", "cuda:0", "step-too-large"),
        ("pieces", "cuda:0", "fragmentation"),
        ("expandable_pieces", "cuda:0", "fragmentation"),
        ("expandable_step", "cuda:0", "step-too-large"),
        ("expandable_leak", "cuda:0", "growth"),
    ],
)
def test_each_cause_is_told_apart(unlimited, machine, scene, memory, cause):
    first = unlimited.findings(scene)[0]
    assert (first["memory"], first["error"]["cause"]) == (memory, cause), first["summary"]
    others = [other["pid"] for other in first["error"]["other_processes"]]
    assert others == ([] if memory == "cuda:0" else [machine[1]])


def test_the_first_request_of_autograds_thread_fails_at_the_backward_call(unlimited):
    (finding,) = unlimited.findings("start_of_backward")
    assert finding["blame"]["source"].strip() == "x.exp().backward(x)"


def test_the_figures_behind_the_causes(unlimited):
    assert unlimited.error("own_cap")["allowed"] == 1024 * MIB
    assert "of the cap of 1 GiB" in unlimited.findings("own_cap")[0]["summary"]
    assert unlimited.result("cap_on_another_gpu") == 0
    assert unlimited.error("graph")["private_pools"] == pytest.approx(2560 * MIB, abs=2 * MIB)
    assert unlimited.error("cache_leaves_no_handle")["reserved"] == 3602 * MIB


def test_weights_that_do_not_fit_get_no_patch(unlimited):
    for scene in ("built", "moved"):
        (finding,) = unlimited.findings(scene)
        assert (finding["holders"], finding.get("likely_patch")) == ([], None)


def test_expandable_segments_are_advised_only_where_they_are_off(unlimited):
    assert "expandable_segments:True" in unlimited.findings("pieces")[0]["advice"]
    assert "are on already" in unlimited.findings("expandable_pieces")[0]["advice"]


def test_the_smaller_of_the_limit_and_the_programs_cap_holds(limited):
    larger, smaller = limited.error("larger_cap"), limited.error("smaller_cap")
    assert (larger["cause"], larger["allowed"]) == ("step-too-large", None)
    assert (larger["limit"], larger["allocated"]) == (512 * MIB, 400 * MIB)
    assert (smaller["cause"], smaller["allowed"]) == ("fraction", 256 * MIB)


def test_the_limit_holds_on_each_gpu_and_not_on_the_host(limited):
    assert limited.findings("each_gpu")[0]["memory"] == "cuda:2"
    assert limited.error("each_gpu")["limit"] == 512 * MIB
    assert (limited.result("data_on_the_host"), limited.findings("data_on_the_host")) == ([8], [])


def test_the_limit_leaves_other_gpus_and_the_current_one_alone(limited):
    assert limited.result("contexts") == [0, [False, False, True, False]]


def test_a_gpu_that_is_full_before_the_limit_is_reached(limited):
    error = limited.error("crowded")
    assert (error["cause"], error["limit"]) == ("other-process", None)


def test_a_leak_that_fills_the_gpu_is_found_once(limited):
    error, growth = limited.findings("leak")
    assert (error["error"]["cause"], growth["kind"]) == ("growth", "values-kept")
    assert error["holder"] == growth["holder"] == "outputs[*]"
