"""The CUDA path on simulated GPUs, and with `make test-gpu` on a real one."""

import json
import subprocess
import sys

import pytest

from devices import SIMULATED, SM_86, SM_90, each_gpu, on_each_gpu
from harness import CASES, ENVIRONMENT, record, run_alone, write_script
from judging import assert_fault_is_named, case_named

CORE = sorted(case.name for case in CASES.glob("core/*"))
# These take less than cuBLAS's workspaces do on some GPUs.
SMALL = ["futures-kept", "linked-list-of-states", "search-tree-parents", "stream-context-refed"]
# For a case that names no device. It shares the first line, so that no line moves.
DEFAULT_TO_GPU = "import torch; torch.set_default_device('cuda'); "

# Printed as late as the program can: the probe takes its last figures just after.
TOTALS = """
import atexit, json, torch
atexit.register(lambda: print(json.dumps({
    "device": "cuda:0",
    "allocated": torch.cuda.memory_allocated(),
    "peak": torch.cuda.max_memory_allocated(),
    "reserved": torch.cuda.memory_reserved(),
    "peak_reserved": torch.cuda.max_memory_reserved(),
})))
"""


def assert_totals_match(run):
    assert run.report["processes"][0]["devices"][-1] == json.loads(run.out.splitlines()[-1])
    assert sum(run.report["peak"]["parts"].values()) == run.report["peak"]["bytes"]


@pytest.mark.simulated
@pytest.mark.parametrize("gpu", SIMULATED, ids=lambda gpu: gpu.name)
def test_a_forked_program_gets_the_chip_that_it_was_meant_to(tmp_path, gpu):
    write_script(tmp_path, "import torch; print('sm_%d%d' % torch.cuda.get_device_capability())")
    assert run_alone(tmp_path, gpu=gpu).stdout.strip() == gpu.name


def each_case(names, quick):
    """`quick` has the names that `make test` runs on each GPU."""
    rows = [
        on_each_gpu(*(gpu for gpu in quick if name in quick[gpu]), values=[name], name=name)
        for name in names
    ]
    return pytest.mark.parametrize(("gpu", "name"), [each for row in rows for each in row])


def record_case(folder, program, gpu):
    source = program.read_text()
    return record(folder, ("" if "cuda" in source else DEFAULT_TO_GPU) + source + TOTALS, gpu=gpu)


@each_case(
    CORE + SMALL,
    {
        SM_86: ["gru-unrolled-loss", "mlp-loss-sum", "oom-traceback-holds"],
        SM_90: ["gru-unrolled-loss", "lstm-decode-loop", *SMALL],
    },
)
def test_the_fault_is_named_and_the_totals_are_pytorchs(tmp_path, gpu, name):
    case = case_named(name)
    run = record_case(tmp_path, case / "faulty.py", gpu)
    assert run.status == 0, run.err
    # The labels' rates are the CPU's.
    assert_fault_is_named(run.report, case, rate=False)
    assert_totals_match(run)


@each_case(CORE + SMALL, {SM_86: ["mlp-loss-sum"], SM_90: SMALL})
def test_the_twin_is_quiet(tmp_path, gpu, name):
    run = record_case(tmp_path, case_named(name) / "fixed.py", gpu)
    assert (run.status, run.findings) == (0, []), run.err
    assert_totals_match(run)


@each_gpu(SM_86)
@pytest.mark.parametrize("settings", ["", "expandable_segments:True"])
def test_totals_follow_streams_and_an_emptied_cache(tmp_path, gpu, settings):
    source = """
kept = [torch.ones(3_000_001, device="cuda")]
with torch.cuda.stream(torch.cuda.Stream()):
    kept[0].record_stream(torch.cuda.current_stream())
    kept.append(torch.ones(50_000_000, device="cuda")[:5].clone())
del kept[0]
torch.cuda.empty_cache()
"""
    options = {"env": {"PYTORCH_CUDA_ALLOC_CONF": settings}} if settings else {}
    assert_totals_match(record(tmp_path, TOTALS + source, gpu=gpu, **options))


@each_gpu(*SIMULATED)
def test_the_parts_of_the_peak_are_pytorchs_own_counts(tmp_path, gpu):
    run = record(
        tmp_path,
        """
        import torch
        model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4))).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(10):
            optimizer.zero_grad(set_to_none=False)
            model(torch.randn(256, 512, device="cuda")).sum().backward()
            optimizer.step()
        """,
        gpu=gpu,
    )
    peak, size = run.report["peak"], 4 * 513 * 512 * 4
    assert [peak["parts"][part] for part in ("parameters", "gradients", "optimizer")] == [
        size,
        size,
        2 * size,
    ]
    assert peak["bytes"] <= peak["reserved"] < peak["driver_bytes"] < peak["capacity"]


@each_gpu(SM_90)
@pytest.mark.parametrize("recording", ["True", "False"])
def test_a_workspace_belongs_to_no_step_and_to_no_graph(tmp_path, gpu, recording):
    source = f"""
        import torch
        weights, kept = torch.ones(128, 128, device="cuda", requires_grad={recording}), []
        for _ in range(100):
            kept.append(torch.nn.Tanh()(weights) @ weights)
        print(torch.cuda.memory_allocated())
        torch._C._cuda_clearCublasWorkspaces()
        print(torch.cuda.memory_allocated())
    """
    run = record(tmp_path, source, gpu=gpu)
    before, after = map(int, run.out.split())
    (finding,) = run.findings
    assert run.report["peak"]["parts"]["other"] == pytest.approx(before - after, rel=0.05)
    assert finding["tensor_bytes_per_iteration"] <= 2 * 128 * 128 * 4


@each_gpu(SM_86)
def test_the_limit_raises_cudas_own_error(tmp_path, gpu):
    source = (CASES / "core/gru-unrolled-loss/faulty.py").read_text()
    run = record(
        tmp_path,
        source.replace("8, 64, 32, 300", "8, 64, 1024, 300"),
        "--limit",
        "700MiB",
        gpu=gpu,
    )
    parts, first = run.report["peak"]["parts"], run.findings[0]
    assert "CUDA out of memory" in run.err
    assert (run.report["end"]["how"], first["memory"]) == ("out-of-memory", "cuda:0")
    assert (first["error"]["cause"], max(parts, key=parts.get)) == ("growth", "activations")


@each_gpu(SM_86)
@pytest.mark.parametrize(
    ("cause", "statements"),
    [
        ("absurd-request", "torch.empty(1 << 42, device='cuda')"),
        (
            "step-too-large",
            "x = block(100).requires_grad_(); (x.exp().exp().exp()).sum().backward()",
        ),
        ("fragmentation", "block(400); kept = [block(20) for _ in range(20)][::2]; block(150)"),
    ],
)
def test_each_cause_is_told_apart(tmp_path, gpu, cause, statements):
    source = f"import torch\nblock = lambda mib: torch.ones(mib << 18, device='cuda')\n{statements}"
    run = record(tmp_path, source, "--limit", "450MiB", gpu=gpu)
    assert run.findings[0]["error"]["cause"] == cause, run.err


@each_gpu(SM_90)
def test_another_process_on_the_gpu_is_named(tmp_path, gpu):
    size = "torch.cuda.mem_get_info()[1] // 2"
    hog = f"import torch; x = torch.empty({size}, dtype=torch.uint8, device='cuda')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", hog + "; print(flush=True); input()"],
        env=ENVIRONMENT | gpu.variables,
        **pipes,
    ) as other:
        other.stdout.readline()
        run = record(tmp_path, hog.replace("// 2", "// 5 * 3"), gpu=gpu)
        other.communicate(b"\n")
    assert run.findings[0]["error"]["cause"] == "other-process", run.err


@each_gpu(SM_86)
def test_small_values_on_a_gpu_are_no_pinned_views(tmp_path, gpu):
    source = """
        import torch
        model, losses = torch.nn.Linear(64, 64).cuda(), []
        for _ in range(300):
            loss = model(torch.randn(8, 64, device="cuda")).sum()
            loss.backward()
            losses.append(loss.detach())
    """
    assert record(tmp_path, source, gpu=gpu).findings == []


@each_gpu(SM_90)
def test_a_leak_on_the_threads_of_data_parallel_is_named(tmp_path, gpu):
    source = """
        import torch
        seen = []
        class Net(torch.nn.Linear):
            def forward(self, x):
                seen.append(super().forward(x))
                return seen[-1].detach()
        model = torch.nn.DataParallel(Net(64, 64).cuda(), device_ids=[0, 0])
        for _ in range(60):
            model(torch.randn(64, 64, device="cuda"))
    """
    run = record(tmp_path, source, gpu=gpu)
    assert run.findings[0]["blame"]["line"] == run.line("seen.append")
