"""The CUDA path on a real GPU: `make test-gpu`."""

import json
import subprocess
import sys

import pytest

from harness import CASES, record
from judging import assert_fault_is_named

pytestmark = pytest.mark.gpu
ON_GPU = {"env": {"CUDA_VISIBLE_DEVICES": "0"}}
CORE = [pytest.param(case, id=case.name) for case in sorted(CASES.glob("core/*"))]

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


@pytest.mark.parametrize("case", CORE)
def test_the_fault_is_named_and_the_totals_are_pytorchs(tmp_path, case):
    run = record(tmp_path, (case / "faulty.py").read_text() + TOTALS, **ON_GPU)
    assert run.status == 0, run.err
    # The labels' rates are the CPU's.
    assert_fault_is_named(run.report, case, rate=False)
    assert_totals_match(run)


@pytest.mark.parametrize("case", CORE)
def test_the_twin_is_quiet(tmp_path, case):
    run = record(tmp_path, (case / "fixed.py").read_text() + TOTALS, **ON_GPU)
    assert (run.status, run.findings) == (0, []), run.err
    assert_totals_match(run)


@pytest.mark.parametrize("settings", ["", "expandable_segments:True"])
def test_totals_follow_streams_and_an_emptied_cache(tmp_path, settings):
    source = """
kept = [torch.ones(3_000_001, device="cuda")]
with torch.cuda.stream(torch.cuda.Stream()):
    kept[0].record_stream(torch.cuda.current_stream())
    kept.append(torch.ones(50_000_000, device="cuda")[:5].clone())
del kept[0]
torch.cuda.empty_cache()
"""
    environment = ON_GPU["env"] | {"PYTORCH_CUDA_ALLOC_CONF": settings}
    assert_totals_match(record(tmp_path, TOTALS + source, env=environment))


def test_the_parts_of_the_peak_are_pytorchs_own_counts(tmp_path):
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
        **ON_GPU,
    )
    peak, size = run.report["peak"], 4 * 513 * 512 * 4
    assert [peak["parts"][part] for part in ("parameters", "gradients", "optimizer")] == [
        size,
        size,
        2 * size,
    ]
    assert peak["bytes"] <= peak["reserved"] < peak["driver_bytes"] < peak["capacity"]


def test_the_limit_raises_cudas_own_error(tmp_path):
    source = (CASES / "core/gru-unrolled-loss/faulty.py").read_text()
    run = record(
        tmp_path,
        source.replace("8, 64, 32, 300", "8, 64, 1024, 300"),
        "--limit",
        "700MiB",
        **ON_GPU,
    )
    parts, first = run.report["peak"]["parts"], run.findings[0]
    assert "CUDA out of memory" in run.err
    assert (run.report["end"]["how"], first["memory"]) == ("out-of-memory", "cuda:0")
    assert (first["error"]["cause"], max(parts, key=parts.get)) == ("growth", "activations")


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
def test_each_cause_is_told_apart(tmp_path, cause, statements):
    source = f"import torch\nblock = lambda mib: torch.ones(mib << 18, device='cuda')\n{statements}"
    run = record(tmp_path, source, "--limit", "450MiB", **ON_GPU)
    assert run.findings[0]["error"]["cause"] == cause, run.err


def test_another_process_on_the_gpu_is_named(tmp_path):
    size = "torch.cuda.mem_get_info()[1] // 2"
    hog = f"import torch; x = torch.empty({size}, dtype=torch.uint8, device='cuda')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", hog + "; print(flush=True); input()"], **pipes
    ) as other:
        other.stdout.readline()
        run = record(tmp_path, hog.replace("// 2", "// 5 * 3"), **ON_GPU)
        other.communicate(b"\n")
    assert run.findings[0]["error"]["cause"] == "other-process", run.err


def test_small_values_on_a_gpu_are_no_pinned_views(tmp_path):
    source = """
        import torch
        model, losses = torch.nn.Linear(64, 64).cuda(), []
        for _ in range(300):
            loss = model(torch.randn(8, 64, device="cuda")).sum()
            loss.backward()
            losses.append(loss.detach())
    """
    assert record(tmp_path, source, **ON_GPU).findings == []


def test_a_leak_on_the_threads_of_data_parallel_is_named(tmp_path):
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
    run = record(tmp_path, source, **ON_GPU)
    assert run.findings[0]["blame"]["line"] == run.line("seen.append")
