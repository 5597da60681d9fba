"""The simulator's libraries, called without PyTorch as an extension or a tool would call them."""

import ctypes
import os
import subprocess
import sys
import tempfile
import textwrap

import pytest

from whyoom.errors import WhyoomError
from whyoom.simulator import elf
from whyoom.simulator.gpus import parse_gpus
from whyoom.simulator.installation import find_cuda_build, has_cuda_build
from whyoom.simulator.simulation import Simulation

PRELUDE = """
import ctypes, os, sys
from ctypes import byref, c_int, c_size_t, c_void_p
cuda = ctypes.CDLL(None)
def free_bytes():
    free = c_size_t()
    assert cuda.cudaMemGetInfo(byref(free), byref(c_size_t())) == 0
    return free.value
def allocate(size):
    block = c_void_p()
    assert cuda.cudaMalloc(byref(block), c_size_t(size)) == 0
    return block
"""
# The calls that the PyTorch below imports: one of each fate, and one that is not CUDA's.
IMPORTS = ["cudaMalloc", "cudaLaunchKernel", "cudaFromTheFuture", "cublasNovel_v2", "cuddle"]


@pytest.fixture
def pytorch(tmp_path, monkeypatch):
    """As much of an installed PyTorch as a simulation reads."""
    folder = tmp_path / "site é" / "torch"
    (folder / "lib").mkdir(parents=True)
    (folder / "__init__.py").write_text("raise SystemExit('imported')")
    (folder / "version.py").write_text("__version__ = '2.9.1'\ncuda: Optional[str] = '12.8'\n")
    source = "".join(f"int {name}(void); void *use_{name} = {name};" for name in IMPORTS)
    compile_library(folder / "lib" / "libtorch_cuda.so", source)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.syspath_prepend(folder.parent)
    return folder


def compile_library(path, source, *options):
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *options]
    subprocess.run(command, input=source, text=True, check=True)


def run(simulation, program, **variables):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    environment = simulation.environment(os.environ) | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_cuda_build_is_told_without_importing_it(pytorch):
    assert has_cuda_build()
    assert find_cuda_build().cuda_version == 12080
    for line in ("cuda: Optional[str] = None", "cuda = '11.8'"):
        (pytorch / "version.py").write_text(f"{line}\nhip = '6.4'\n")
        assert not has_cuda_build()
        with pytest.raises(WhyoomError, match="built for CUDA 12 or later"):
            Simulation(parse_gpus("T4"))


def test_an_unknown_call_fails_and_is_named_once(pytorch):
    with Simulation(parse_gpus("T4")) as simulation:
        run(
            simulation,
            """
            assert cuda.cudaLaunchKernel() == cuda.cudaGetLastError() == 0
            for _ in range(3):
                assert cuda.cudaFromTheFuture() == cuda.cudaGetLastError() == 801
            assert (cuda.cublasNovel_v2(), cuda.cudaGetLastError()) == (15, 0)
            assert not hasattr(cuda, "cuddle")
            """,
        )
        assert simulation.unmodelled() == ["cudaFromTheFuture", "cublasNovel_v2"]
        assert simulation.guessed() == []
    assert not simulation.folder.exists()


def test_an_extension_with_its_own_runtime_is_named(pytorch, tmp_path):
    source = "int cuGetExportTable(void **); int start(void **t) { return -cuGetExportTable(t); }"
    compile_library(tmp_path / "fast.so", source)
    with Simulation(parse_gpus("T4")) as simulation:
        run(
            simulation, f"assert ctypes.CDLL('{tmp_path}/fast.so').start(byref(c_void_p())) == -801"
        )
        (call,) = simulation.unmodelled()
        assert call.startswith("cuGetExportTable") and call.endswith("fast.so")


def test_an_installed_driver_is_never_loaded(pytorch, tmp_path):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        loud = "#include <stdlib.h>\n__attribute__((constructor)) void start(void) { abort(); }"
        compile_library(tmp_path / name, loud, f"-Wl,-soname,{name}")
    program = """
        count = c_int()
        assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(byref(count)) == 0
        print(count.value)
        assert ctypes.CDLL("libnvidia-ml.so.1").nvmlDeviceGetCount(byref(count)) == 0
        print(count.value)
        """
    with Simulation(parse_gpus("4xT4")) as simulation:
        for visible, count in [("3,1", 2), ("", 0), ("1,7,2", 1), ("GPU-02,0", 2)]:
            variables = {"LD_LIBRARY_PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": visible}
            assert run(simulation, program, **variables) == f"{count}\n4\n"


def test_other_programs_run_as_ever_and_the_users_settings_stay(pytorch, tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a b"))
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    theirs = {"LD_PRELOAD": "libm.so.6", "PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "5"}
    with Simulation(parse_gpus("T4"), one_rank=True) as simulation:
        environment = simulation.environment(os.environ | theirs)
        script = 'grep -q libm.so /proc/$$/maps && "$0" -c "" && grep VmSize /proc/$$/status'
        done = subprocess.run(
            ["sh", "-c", script, sys.executable], env=environment, capture_output=True
        )
        assert (done.stderr, done.stdout.split()[0]) == (b"", b"theirs")
        assert int(done.stdout.split()[2]) < 2**20
        assert "CUDA_VISIBLE_DEVICES" not in environment
        assert not (simulation.folder / "usage").exists()


def test_small_blocks_share_pages_and_freed_ones_are_cleared(pytorch):
    with Simulation(parse_gpus("1GiB")) as simulation:
        run(
            simulation,
            """
            cuda.whyoom_sim_contents.restype = c_void_p
            def read(block, size):
                return ctypes.string_at(cuda.whyoom_sim_contents(block), size)
            start = free_bytes()
            blocks = [allocate(1000) for _ in range(2048)]
            assert free_bytes() == start - 2**21
            assert len({block.value // 1024 for block in blocks}) == 2048
            assert not any(cuda.cudaFree(block) for block in blocks)
            assert free_bytes() == start
            assert cuda.cudaFree(blocks[0]) == 1
            for size in (start + 1, 2**64 - 1):
                assert cuda.cudaMalloc(byref(c_void_p()), c_size_t(size)) == 2

            block, size = allocate(2**20), 2**20
            cuda.cudaMemset(block, 7, c_size_t(size))
            cuda.whyoom_sim_forget(c_void_p(block.value + 100), c_size_t(size - 300))
            assert read(block, size) == bytes([7] * 100 + [0] * (size - 300) + [7] * 200)
            sizes = [c_size_t(n) for n in (4, 2, 2, 2)]
            cuda.cudaMemcpy2D(block, sizes[0], b"abcd", *sizes[1:])
            assert read(block, 6) == b"ab\\7\\7cd"
            cuda.cudaFree(block)
            assert allocate(size).value == block.value and not any(read(block, size))
            """,
        )


def test_a_child_neither_takes_nor_frees_its_parents_memory(pytorch):
    with Simulation(parse_gpus("1GiB")) as simulation:
        run(
            simulation,
            """
            import platform, signal
            block = allocate(2**25)
            before = free_bytes()
            CLONE = {"x86_64": 56, "aarch64": 220}[platform.machine()]
            bare = ctypes.PyDLL(None).syscall
            for fork in (os.fork, lambda: bare(CLONE, signal.SIGCHLD, None, None, None, None)):
                if (child := fork()) == 0:
                    cuda.cudaFree(block)
                    os._exit(cuda.cudaMalloc(byref(c_void_p()), c_size_t(2**25)))
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
                assert free_bytes() == before
            """,
        )


def test_a_gpu_with_no_room_for_a_context_is_out_of_memory(pytorch):
    with Simulation(parse_gpus("100MiB")) as simulation:
        assert run(simulation, "print(cuda.cudaSetDevice(0), cuda.cudaSetDevice(1))") == "2 101\n"


def test_without_a_recent_cudnn_workspaces_are_owned_up_to(pytorch):
    with Simulation(parse_gpus("T4")) as simulation:
        program = """
            plan, size = c_void_p(), c_size_t(1)
            assert cuda.cudnnBackendCreateDescriptor(5, byref(plan)) == 0
            assert cuda.cudnnBackendGetAttribute(plan, 402, 3, c_size_t(1), None, byref(size)) == 0
            print(size.value)
            """
        assert run(simulation, program) == "0\n"
        (guess,) = simulation.guessed()
        assert "cuDNN 9.8" in guess


def test_a_written_library_finds_every_name_and_no_other(tmp_path):
    jumps = {f"length_{number}": elf.Jump("strlen", 0) for number in range(3000)}
    (tmp_path / "made.so").write_bytes(
        elf.library("made.so", "libc.so.6", jumps | {"magnitude": elf.Jump("abs")})
    )
    library = ctypes.CDLL(str(tmp_path / "made.so"))
    assert all(library[name]() == len(name) for name in jumps)
    assert library.magnitude(-5) == 5
    assert not hasattr(library, "length_3000")
