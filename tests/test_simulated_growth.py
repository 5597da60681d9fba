"""GPU memory that the caching allocator does not report as tensors, on the simulated GPU."""

import json
import os
import subprocess
import sys

import pytest

from harness import record, write_script
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.simulation import Simulation

pytestmark = pytest.mark.simulated

MIB = 1 << 20
# step() trains a little, and returns 1 MiB.
MODEL = """
    import torch
    model = torch.nn.Linear(512, 512).cuda()
    def step(inputs=None):
        outputs = model(torch.randn(512, 512, device="cuda") if inputs is None else inputs)
        outputs.sum().backward()
        return outputs.detach()
"""
LEAK = """
    kept = []
    for _ in range(40):
        kept.append(step())
    print(torch.cuda.max_memory_allocated())
"""


def simulate(folder, source, **env):
    run = record(folder, MODEL + source, "--simulate", "24GiB", env=env)
    assert (run.status, run.report["unwatched"]) == (0, []), run.err
    return run


def assert_leak_is_named(run):
    (finding,) = run.findings
    assert (finding["kind"], finding["memory"]) == ("values-kept", "cuda:0")
    assert (finding["holder"], finding["blame"]["line"]) == ("kept[*]", run.line("kept.append"))
    assert finding["tensor_bytes_per_iteration"] == MIB


def test_a_leak_under_cuda_malloc_async(tmp_path):
    run = simulate(tmp_path, LEAK, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")
    assert_leak_is_named(run)
    peak = run.report["peak"]
    assert peak["bytes"] == pytest.approx(int(run.out), rel=0.001)  # the pool pads small blocks
    assert peak["reserved"] >= peak["bytes"]


def test_a_reserve_that_cannot_be_looked_into_is_listed(tmp_path):
    source = """
    torch.cuda.memory._record_memory_history(stacks="python")
    for _ in range(24):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.ones(8 << 20, device="cuda"), step()
    """
    run = record(tmp_path, MODEL + source, "--simulate", "24GiB", fresh=True)
    (spot,) = run.report["unwatched"]
    assert "PyTorch's reserve kept rising" in spot


def test_a_leak_with_no_cache(tmp_path):
    assert_leak_is_named(simulate(tmp_path, LEAK, PYTORCH_NO_CUDA_MEMORY_CACHING="1"))


@pytest.fixture(scope="module")
def three_faults(tmp_path_factory):
    source = """
    results, graphs = [], []
    for _ in range(40):
        results.append(step()[:384].to("cpu", non_blocking=True))
    for _ in range(24):
        side = torch.cuda.Stream()
        with torch.cuda.stream(side), torch.no_grad():
            model(torch.randn(8192, 512, device="cuda"))
    inputs = torch.randn(8192, 512, device="cuda")
    for _ in range(32):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph), torch.no_grad():
            model(inputs)
        graphs.append(graph)
    """
    run = simulate(tmp_path_factory.mktemp("faults"), source)
    assert len(run.findings) == 3, run.err
    return run, {finding["kind"]: finding for finding in run.findings}


def test_results_kept_in_pinned_memory(three_faults):
    run, findings = three_faults
    finding = findings["values-kept"]
    assert (finding["holder"], finding["memory"]) == ("results[*]", "host")
    assert finding["blame"]["line"] == run.line("results.append")
    assert finding["holders"][0]["pinned"] and "pinned host memory" in finding["summary"]
    # Each has three quarters of that, rounded up to a power of two.
    assert finding["bytes_per_iteration"] == pytest.approx(MIB, rel=0.01)


def test_a_stream_for_each_step(three_faults):
    run, findings = three_faults
    finding = findings["stream-caches"]
    assert (finding["memory"], finding["blame"]["line"]) == ("cuda:0", run.line("cuda.Stream()"))
    assert 32 * MIB <= finding["reserved_bytes_per_iteration"] == finding["bytes_per_iteration"]
    assert finding["caches"]["count"] >= 12 and finding["forecast"] is None


def test_cuda_graphs_that_are_kept(three_faults):
    run, findings = three_faults
    finding = findings["cuda-graphs-kept"]
    assert (finding["holder"], finding["blame"]["line"]) == ("graphs[*]", run.line("graphs.append"))
    assert finding["loop"]["iterations"] == 32
    assert 16 * MIB <= finding["bytes_per_iteration"] <= 20 * MIB
    assert "reserved and host memory" in run.text  # the chart's caption


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    source = """
    rows = torch.utils.data.TensorDataset(torch.randn(64 * 60, 512))
    loader = torch.utils.data.DataLoader(rows, 64, num_workers=1, pin_memory=True)
    for (batch,) in loader:
        step(batch.cuda(non_blocking=True)).to("cpu", non_blocking=True)
    streams = [torch.cuda.Stream() for _ in range(16)]
    for index in range(96):
        with torch.cuda.stream(streams[index % 16]), torch.no_grad():
            model(torch.randn(8192, 512, device="cuda"))
    inputs, graphs = torch.randn(8192, 512, device="cuda"), []
    pool = torch.cuda.graph_pool_handle()
    for _ in range(12):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool=pool), torch.no_grad():
            model(inputs)
    model = torch.nn.Linear(512, 1 << 18, bias=False, device="cuda")
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        step(inputs[:1]), optimizer.step(), optimizer.zero_grad()
    """
    return simulate(tmp_path_factory.mktemp("healthy"), source)


def test_pinned_batches_fixed_streams_and_graphs_in_one_pool_are_quiet(healthy):
    assert healthy.findings == [], healthy.err


def test_an_optimizers_scratch_space_is_told_from_its_state(healthy):
    parts = healthy.report["peak"]["parts"]
    assert (parts["optimizer"], parts["temporaries"]) == (1024 * MIB, 512 * MIB)


@pytest.fixture(scope="module")
def watches(tmp_path_factory):
    source = """
    import json, whyoom
    padded = [torch.empty((19 << 20) + 4, dtype=torch.uint8, device="cuda") for _ in range(3)]
    step()  # leaves cuBLAS's workspaces
    with whyoom.watch() as late:
        more = torch.ones(1000, device="cuda")
    seen = {"late": late.report.data["processes"][0]["devices"][-1]["allocated"]}
    seen["allocated"] = torch.cuda.memory_allocated()
    torch.distributed.init_process_group("nccl", "file://" + FOLDER, rank=0, world_size=1)
    for views in (False, True):
        model = torch.nn.Linear(512, 512).cuda()
        with whyoom.watch() as watch:
            model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=views)
            for _ in range(6):
                step()
        seen["views" if views else "copies"] = watch.report.data["peak"]["parts"]
    torch.distributed.destroy_process_group()
    print(json.dumps(seen))
    """
    folder = tmp_path_factory.mktemp("watches")
    write_script(folder, MODEL + source.replace("FOLDER", repr(str(folder / "store"))))
    with Simulation(parse_gpus("24GiB"), False, values=False) as simulation:
        done = subprocess.run(
            [sys.executable, folder / "train.py"],
            env=simulation.environment(dict(os.environ)),
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_late_watch_counts_what_pytorch_does(watches):
    assert watches["late"] == watches["allocated"]


def test_buckets_are_a_part_of_the_peak(watches):
    size = (512 * 512 + 512) * 4
    assert watches["copies"]["buckets"] == watches["copies"]["gradients"] == size
    assert (watches["views"]["buckets"], watches["views"]["gradients"]) == (size, 0)
