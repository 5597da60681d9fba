"""Memory that is not followed, and loops that are too short to judge, never pass for healthy."""

import sys
from pathlib import Path

import pytest
import torch

from harness import STEP, build_library, call, record, write_script

NOT_JUDGED = 87
LOOP = """
    for _ in range(40):
        step()
"""
# PyTorch's own account of one GPU, made of built-in functions as the real ones are.
GPU = """
    import ctypes
    gpu = ctypes.CDLL("./libfake_gpu.so")
    gpu.gpu_change.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_size_t]
    import colorsys; torch.ones(1)  # libraries are patched at the first operation after an import
    MIB = 1 << 20
    counted, pinned = {"current": 0, "peak": 0}, {"peak": 0}
    torch._C._cuda_getDeviceCount = (1).bit_length
    torch._C._cuda_hasPrimaryContext = {0: True}.get
    torch._C._cuda_getAllocatorBackend = "native".strip
    torch._C._cuda_memoryStats = {0: {"allocated_bytes": {"all": counted}}}.get
    torch._C._cuda_hostMemoryStats = {"allocated_bytes": pinned}.copy
    torch.cuda._initialized = True
"""


@pytest.fixture
def gpu(tmp_path):
    build_library(tmp_path, "fake_gpu", f"-L{Path(torch.__file__).with_name('lib')}", "-lc10")


def blind_spot(folder, source, **options):
    """The one thing that the run did not watch, which must lead its report and fail its check."""
    run = record(folder, STEP + source, "--fail-on-growth", "--html", "page.html", **options)
    (spot,) = run.report["unwatched"]
    assert (run.status, run.findings) == (NOT_JUDGED, []), run.err
    assert run.text.startswith(f"whyoom: not watched: {spot}")
    assert "warning: --fail-on-growth cannot tell" in run.text
    assert "nothing grows" not in run.text.lower() + (folder / "page.html").read_text().lower()
    return spot


def test_a_gpu_whose_counters_agree_is_watched(tmp_path, gpu):
    source = """
    gpu.gpu_change(0, 0x1000, 8 * MIB, 20 * MIB)
    counted.update(current=8 * MIB, peak=8 * MIB)
    for index in range(100):
        step()
        pinned["peak"] = min(index, 30) * MIB  # a pool that fills
    """
    run = record(tmp_path, STEP + GPU + source, "--fail-on-growth")
    assert (run.status, run.report["unwatched"]) == (0, [])
    assert run.text.startswith("whyoom: nothing grows")


@pytest.mark.parametrize(
    ("change", "env", "words"),
    [
        ("counted.update(current=64 * MIB, peak=64 * MIB)", {}, "from whyoom's by 64 MiB"),
        ("counted.update(peak=64 * MIB)", {}, "from whyoom's by 64 MiB"),
        ("gpu.gpu_change(0, 0x1000, 8 * MIB, 8 * MIB)", {}, "from whyoom's by 8 MiB"),
        ("torch._C._cuda_getAllocatorBackend = 'cudaMallocAsync'.strip", {}, "cudaMallocAsync"),
        ("pass", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, "switched off"),
    ],
    ids=["unseen blocks", "unseen peak", "unseen free", "other backend", "no caching"],
)
def test_a_gpu_that_is_not_followed(tmp_path, gpu, change, env, words):
    spot = blind_spot(tmp_path, f"{GPU}\n    {change}{LOOP}", env=env)
    assert spot.startswith("cuda:0: ") and words in spot


def test_pinned_memory_that_keeps_rising(tmp_path, gpu):
    spot = blind_spot(tmp_path, GPU + LOOP + "        pinned['peak'] += MIB\n")
    assert spot.startswith("pinned host memory: it kept rising")


def test_an_accelerator_that_has_been_started(tmp_path):
    source = "\n    torch.xpu._initialized = True" + LOOP
    assert blind_spot(tmp_path, source).startswith("xpu: ")


def test_a_model_on_any_other_device(tmp_path):
    source = """
    import torch._lazy.ts_backend
    torch._lazy.ts_backend.init()
    other = torch.nn.Linear(4, 4).to("lazy")
    """
    assert blind_spot(tmp_path, source + LOOP).startswith("lazy: ")


def test_a_hook_that_another_tool_took_over(tmp_path):
    build_library(tmp_path, "take_slot")
    source = """
    import ctypes
    ctypes.CDLL("./libtake_slot.so").take_slot(b"libstdc++", b"malloc")
    """
    assert blind_spot(tmp_path, source + LOOP).startswith("host memory: ")


def test_an_object_allocator_that_another_tool_put_back(tmp_path):
    write_script(tmp_path, "import tracemalloc\ntracemalloc.start()\n", "sitecustomize.py")
    source = "\n    import tracemalloc; tracemalloc.stop()" + LOOP
    spot = blind_spot(tmp_path, source, env={"PYTHONPATH": str(tmp_path)})
    assert spot.startswith("Python objects: ")


def test_a_few_steps_that_each_leave_much_behind(tmp_path):
    source = """
    kept = []
    for _ in range(5):
        kept.append(step())
    """
    assert "each of its 5 iterations left more tensors behind" in blind_spot(
        tmp_path, source + LOOP
    )


def test_a_process_that_could_not_write_its_end(tmp_path):
    source = f"""
    import os
    for _ in range(40):
        step()
    os.execv({sys.executable!r}, ["python", "-c", ""])
    """
    # Its last recording may be from before the loop, and then the run is too short as well.
    run = record(tmp_path, STEP + source, "--fail-on-growth")
    assert run.status == NOT_JUDGED
    assert run.report["unwatched"][0].startswith("the end of the run: ")


def test_a_short_run_is_listed(tmp_path):
    run = record(tmp_path, STEP + "\n    for _ in range(4): step()\n")
    (spot,) = run.report["unwatched"]
    assert spot.startswith("too short to judge") and run.text.startswith(f"whyoom: {spot}")


def test_a_finding_comes_after_what_was_not_watched(tmp_path):
    source = "\n    torch.xpu._initialized = True\n    kept = [step() for _ in range(60)]\n"
    run = record(tmp_path, STEP + source, "--fail-on-growth")
    assert (run.status, len(run.findings)) == (86, 1)
    assert run.text.startswith("whyoom: not watched: xpu")


def test_the_marker_warns(tmp_path):
    source = """
    import pytest
    @pytest.mark.no_memory_growth
    def test_on_another_device():
        torch.xpu._initialized = True
        for _ in range(40):
            step()
    """
    write_script(tmp_path, STEP + source, "test_it.py")
    done = call([sys.executable, "-m", "pytest", "-q", "-p", "no:xdist"], tmp_path)
    assert "UnwatchedMemoryWarning" in done.stdout and "Not watched: xpu" in done.stdout
