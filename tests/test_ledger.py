"""The ledger against PyTorch's own counts, and the CUDA path without a GPU."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from harness import build_library, record

MIB = 1 << 20


def test_cpu_bytes_equal_the_profilers(tmp_path):
    run = record(
        tmp_path,
        """
        import json, threading, torch
        from torch.profiler import ProfilerActivity, profile

        kept, changes = [], []

        def work(seed):
            with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as session:
                base = torch.ones(1000 + seed, 37)
                view = base[3:9].t()
                del base
                resized = torch.empty(10)
                for size in (5000, 70, 9000 + seed):
                    resized.resize_(size)
                shrunk = torch.ones(4096)
                shrunk.untyped_storage().resize_(100)
                shared = torch.ones(777 + seed).share_memory_()
                torch.ones(300_000 + seed).share_memory_().sum()
                kept.extend([view, resized, shrunk, shared, view @ view.t()])
            events = session.profiler.kineto_results.events()
            events.sort(key=lambda event: event.start_ns())
            changes.extend(event.nbytes() for event in events if event.name() == "[memory]")

        for seed in range(3):
            thread = threading.Thread(target=work, args=(seed,))
            thread.start()
            thread.join()
        print(json.dumps(changes))
        """,
    )
    changes = json.loads(run.out)
    levels = [sum(changes[: end + 1]) for end in range(len(changes))]
    (cpu,) = run.report["processes"][0]["devices"]
    assert len(changes) > 40
    assert (cpu["allocated"], cpu["peak"]) == (levels[-1], max(levels))


def test_no_byte_is_lost_while_threads_allocate_and_fork_at_once(tmp_path):
    run = record(
        tmp_path,
        """
        import os, queue, threading, torch

        handed, kept = queue.SimpleQueue(), []

        def work(seed):
            for step in range(4000):
                handed.put(torch.empty(1 + (seed * step) % 999))
                handed.get()
            kept.append(torch.empty(1000 * seed, dtype=torch.uint8))

        threads = [threading.Thread(target=work, args=(seed,)) for seed in range(1, 5)]
        for thread in threads:
            thread.start()
        for _ in range(10):
            if not (pid := os.fork()):
                os._exit(int(torch.ones(5).sum()) - 5)
            assert os.waitpid(pid, 0)[1] == 0
        for thread in threads:
            thread.join()
        """,
    )
    assert run.status == 0
    assert run.report["processes"][0]["devices"][0]["allocated"] == 10_000


GPU = """
    import ctypes, sys, torch
    gpu = ctypes.CDLL("./libfake_gpu.so")
    gpu.gpu_change.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_size_t]
    gpu.gpu_fail.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_size_t]
    import colorsys; torch.ones(1)  # libraries are patched at the first operation after an import
    MIB = 1 << 20
"""


@pytest.fixture(params=["-Wl,-z,lazy", "-fno-plt -Wl,-z,relro,-z,now"], ids=["plt", "relro"])
def gpu(request, tmp_path):
    libraries = Path(find_spec("torch").origin).with_name("lib")
    build_library(tmp_path, "fake_gpu", f"-L{libraries}", "-lc10", *request.param.split())


def test_a_gpus_reports_enter_the_ledger_and_its_error_is_explained(tmp_path, gpu):
    run = record(
        tmp_path,
        GPU
        + """
    gpu.gpu_change(0, 0x1000, 512, 2 * MIB)
    for block in range(1, 21):
        gpu.gpu_change(1, block << 32, 3 * MIB, 100 * MIB)
    for block in range(1, 21, 2):
        gpu.gpu_change(1, block << 32, -3 * MIB, 100 * MIB)
    gpu.gpu_fail(1, 30 * MIB, 100 * MIB)
    raise torch.OutOfMemoryError("CUDA out of memory")
    """,
    )
    devices = {device.pop("device"): device for device in run.report["processes"][0]["devices"]}
    assert devices["cuda:0"]["allocated"] == 512
    assert devices["cuda:1"] == {
        "allocated": 30 * MIB,
        "peak": 60 * MIB,
        "reserved": 100 * MIB,
        "peak_reserved": 100 * MIB,
    }
    first = run.findings[0]
    assert run.report["end"]["how"] == first["kind"] == "out-of-memory"
    assert (first["memory"], first["error"]["cause"]) == ("cuda:1", "fragmentation")
    assert first["blame"]["line"] == run.line("gpu_fail(1")
    assert "expandable_segments:True" in run.text
