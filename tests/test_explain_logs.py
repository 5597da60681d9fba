"""`whyoom explain` on logs without an allocator's message. The logs and figures are made up."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import subprocess
import sys
import textwrap
import typing
import zipfile

import pytest

from explaining import call, explain_here
from harness import run_alone, write_script
from whyoom.explain.causes import CAUSES
from whyoom.explain.logs import BLOCK_SIZE, explain_log
from whyoom.explain.model import Cause
from whyoom.explain.signs import SIGNS
from whyoom.explain.wordings import WORDINGS, Role
from whyoom.thresholds import ONE_FAILURE_CHARACTERS

FULL = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 64.00 MiB. GPU 0 has a total "
    "capacity of 8.00 GiB of which 32.00 MiB is free. Of the allocated memory 7.00 GiB is "
    "allocated by PyTorch, and 256.00 MiB is reserved by PyTorch but unallocated."
)
RANK_KILLED = "E0102 api.py:1] failed (exitcode: -9) local_rank: 3 (pid: 77) of binary: python"
SLURM = "slurmstepd: error: Detected 1 oom_kill event in StepId=42.batch."
ASSERTION = "Loss.cu:250: kernel: block: [0,0,0], thread: [7,0,0] Assertion `t < n` failed."
CUBLAS = "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
WAITED = "[rank1]: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
WORKER_GONE = "RuntimeError: DataLoader worker (pid(s) 12, 13) exited unexpectedly"
WORKER_KILLED = "RuntimeError: DataLoader worker (pid 12) is killed by signal: Killed. "
DMESG = """[81.1] python invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0
[81.2] memory: usage 4194304kB, limit 4194304kB, failcnt 12
[81.3] Memory cgroup out of memory: Killed process 9 (python) total-vm:9000kB, anon-rss:3145728kB"""
KV_CACHE = (
    "ValueError: To serve at least one request with the model's max seq len (65536), (8.00 GiB KV "
    "cache is needed, which is larger than the available KV cache memory (1.50 GiB). Based on the "
    "available memory, the estimated maximum model length is 12288."
)
STEPS = "step 1 loss 0.5\n"

LOGS = [
    ("killed", "epoch 2\nKilled\n$ ", "host RAM"),
    ("killed", f"Loading: 50%|{'█' * 90}| 2/4 [00:09<00:09, 1.2GiB/s]Killed\n", "SIGKILL"),
    ("killed", "job.sh: line 7:  4242 Killed                  python train.py", "dmesg"),
    ("killed", "[1]    4242 killed     python train.py", "host RAM"),
    ("killed", RANK_KILLED, "host RAM"),
    ("killed", "ProcessExitedException: process 0 terminated with signal SIGKILL", "host RAM"),
    ("killed", "[launch.py:1] ['python', 'train.py'] exits with return code = -9", "host RAM"),
    ("killed", "Command '['python']' died with <Signals.SIGKILL: 9>.", "host RAM"),
    ("killed", "Error: Process completed with exit code 137.", "host RAM"),
    ("killed", f"{WORKER_KILLED}\n\nTraceback\n{WORKER_GONE}", "a DataLoader worker was killed"),
    ("oom-killer", DMESG, "It was allowed 4 GiB. The process that was killed had 3 GiB"),
    ("oom-killer", "Out of memory: Killed process 9 (python)", "the kernel killed it"),
    ("oom-killer", f"{RANK_KILLED}\n{SLURM}\nsrun: error: n1: task 0: Out Of Memory", "--mem"),
    ("oom-killer", "42.batch   batch  OUT_OF_ME+   0:125", "Slurm"),
    ("oom-killer", "Last State: Terminated\n Reason: OOMKilled\n Exit Code: 137", "Kubernetes"),
    ("oom-killer", '"OOMKilled": true,\n"ExitCode": 137', "container's limit"),
    ("killed", '"OOMKilled": false,\n"ExitCode": 137', "kill -9"),
    ("oom-killer", "Task was killed due to the node running low on memory.", "Ray's tasks"),
    ("oom-killer", "Your session crashed after using all available RAM.", "notebook"),
    (
        "time-limit",
        f"*** JOB 42 CANCELLED AT 09:00 DUE TO TIME LIMIT ***\n{RANK_KILLED}",
        "not for",
    ),
    ("shared-memory", "DataLoader worker (pid 3) is killed by signal: Bus error.", "--shm-size"),
    (
        "shared-memory",
        "unable to write to file </torch_1_2_3>: No space left on device",
        "/dev/shm",
    ),
    ("shared-memory", "NCCL WARN Error: failed to extend /dev/shm/nccl-x to 99 bytes", "NCCL"),
    ("shared-memory", "unable to write to file &lt;/torch_1_2_3&gt;", "/dev/shm"),
    ("bus-error", "Bus error (core dumped)", "does not confirm"),
    ("mappings", "unable to mmap 96 bytes from file </torch_1>: Cannot allocate memory", "clone"),
    ("host", "unable to mmap 9000 bytes from file <a.safetensors>: Cannot allocate memory", "RAM"),
    ("open-files", "RuntimeError: received 0 items of ancdata", "ulimit -n"),
    ("host", "Unable to allocate 7.50 GiB for an array with shape (9,)", "refused 7.5 GiB of"),
    ("host", '  File "a.py", line 1\nMemoryError\n', "refused a request for ordinary RAM"),
    ("host", "self.pid = os.fork()\nOSError: [Errno 12] Cannot allocate memory", "not about the"),
    ("host", "OSError: [WinError 1455] The paging file is too small for this operation", "RAM"),
    ("nccl", "ncclUnhandledCudaError: Call\nFailed to CUDA calloc 2097152 bytes", "2 MiB of GPU"),
    ("nccl", "alloc.h:1 NCCL WARN Cuda failure 2 'out of memory'", "empty_cache"),
    ("nccl", "alloc.h:1 NCCL WARN Cuda failure 'out of memory'", "NCCL could not get GPU memory"),
    ("pinned-memory", "Failed to CUDA host alloc 4096 bytes", "4 KiB of pinned"),
    ("library-failed", "NCCL error in: a.cpp:1, unhandled cuda error", "NCCL_DEBUG"),
    ("library-failed", "cuDNN error: CUDNN_STATUS_NOT_INITIALIZED", "cuDNN failed without"),
    ("library-failed", "CUBLAS_STATUS_NOT_INITIALIZED when calling", "CUDA_LAUNCH_BLOCKING"),
    ("outside-allocator", CUBLAS, "cuBLAS asked the driver"),
    ("outside-allocator", "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "cuDNN asked"),
    ("outside-allocator", "RuntimeError: Triton Error [CUDA]: out of memory", "Triton asked"),
    ("outside-allocator", "error: 39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)", "Intel GPU (XPU)"),
    ("kv-cache", KV_CACHE, "65,536 tokens need 8 GiB, and 1.5 GiB is left"),
    ("kv-cache", "number of tokens that can be stored in KV cache (4096).", "to 4096 or less"),
    ("kv-cache", "ValueError: No available memory for the cache blocks.", "max_model_len"),
    ("kv-cache", "Not enough memory. Please try to increase --mem-fraction-static.", "SGLang"),
    ("server-share", "on startup is less than desired GPU memory utilization (0.9", "lower gpu_"),
    ("server-warm-up", f"{FULL}\nCUDA out of memory occurred when warming up", "max_num_seqs"),
    ("buffer-limit", "RuntimeError: Invalid buffer size: 20.00 GB", "20 GiB is larger than MPS"),
    ("kernel-resources", "out of resource: shared memory, Required: 131072", "num_stages"),
    ("device-assertion", f"{ASSERTION}\n{CUBLAS}", "index out of range"),
    ("device-assertion", f"{CUBLAS}\n{ASSERTION}", "not a lack of memory"),
    ("device-assertion", f"CUDA error: device-side assert triggered\n{FULL}", "GPU (line 2)"),
    ("illegal-access", f"an illegal memory access was encountered\n{CUBLAS}", "this is a bug"),
    ("process-died", WORKER_GONE, "does not say why"),
    ("weights", "ValueError: Some modules are dispatched on the CPU or the disk.", "do not fit"),
    ("unfamiliar", "engine: Failed to allocate a buffer of size 99", "does not know"),
    ("rank-lost", WAITED, "all the ranks' logs"),
    ("full", f"{FULL}\n{WAITED}\n{RANK_KILLED}", "a process that was killed (line 3)"),
    ("full", f"{FULL}\n{WAITED}\nCANCELLED DUE TO TIME LIMIT", "GPU 0 is full"),
]


def find(text, encoding="utf-8"):
    return explain_log(b"", io.BytesIO(text.encode(encoding)))


@pytest.mark.parametrize(("cause", "text", "words"), LOGS, ids=[case[0] for case in LOGS])
def test_names_the_cause(tmp_path, cause, text, words):
    report, output = explain_here(tmp_path, text.encode())
    assert report["causes"][0] == cause
    assert words in output


def test_every_cause_has_words_and_every_new_one_a_log():
    assert set(CAUSES) == set(typing.get_args(Cause))
    assert {sign.cause for sign in SIGNS} <= {cause for cause, _, _ in LOGS}


def test_saving_and_prefixes_make_no_difference():
    for cause, text, _ in LOGS:
        for report in (
            find(text.replace("\n", "\r\n"), "utf-16"),
            find(textwrap.indent(text, "2031-04-05T06:07:08Z [rank3]: "), "utf-8-sig"),
            find(json.dumps({"log": text})),
            find(f"\x1b[31m{text}\x1b[0m"),
        ):
            assert report and report["causes"][0] == cause, text


def test_a_wrapped_error_keeps_its_figures():
    expected = {"length": 65536, "needed": 8 << 30, "available": 3 << 29, "fitting_length": 12288}
    for width in range(20, 140):
        wrapped = "\n(Engine pid=7) ".join(re.findall(f".{{1,{width}}}", KV_CACHE))
        assert find(wrapped)["details"] == expected, width


def test_every_sign_is_found_in_the_middle_of_a_long_log():
    filler = "\n" * 2 * BLOCK_SIZE
    for wording in (*SIGNS, *(one for one in WORDINGS if one.role is Role.OPENING)):
        text = re.sub(r"[?^%]", "", wording.text).replace("$", "1.50 GiB").replace("#", "1")
        report = find(f"{filler}{text}\n{filler}{filler}")
        assert report, text
        assert report["source"]["line"] == len(filler) + 1
        assert not wording.cause or report["causes"] == [wording.cause], text


def test_any_jumble_of_signs_gets_an_answer_in_words(tmp_path):
    draw = random.Random(4)
    for _ in range(60):
        pieces = [re.sub(r"[?^%]", "", one.text) for one in draw.choices(SIGNS + WORDINGS, k=5)]
        text = "\n".join([*pieces, "Killed", ""])
        text = re.sub("#", lambda _: draw.choice(["0", "7", "9" * 25, "1\n" * 200]), text)
        text = re.sub(r"\$", lambda _: draw.choice(["0 bytes", "1.5 GiB", "9" * 25 + " TB"]), text)
        assert "{" not in explain_here(tmp_path, text.encode())[1]


def test_an_error_long_before_the_end_gives_way_to_what_ended_the_job():
    long = STEPS * (ONE_FAILURE_CHARACTERS // len(STEPS) + 99)
    report = find(f"{FULL}\n{long}Killed\n")
    assert (report["causes"], report["others"]) == (["killed"], [{"cause": "full", "line": 1}])
    assert find(f"{ASSERTION}\n{long}{FULL}")["causes"] == ["full"]
    assert find(f"{FULL}\n{long}{WAITED}")["causes"] == ["full"]


@pytest.mark.parametrize(
    "text",
    [
        "sample: the dragon was killed\nKilled by the knight, 12 killed in all",
        "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
        "    except MemoryError:\n        pass",
        "exit code: -99, then exit code 1370, then exit code 0",
        "max_seq_len=4096, max seq len (4096), GPU KV cache usage: 3.0%",
        "oom 0\noom_kill 0\nmemory usage 12.5 GiB, limit 16 GiB",
        "NCCL INFO Channel 00 : 0 -> 1 via direct shared memory",
    ],
)
def test_a_healthy_log_shows_no_failure(text):
    assert find(text) is None


def test_an_error_of_pytorchs_own_is_not_also_taken_for_another():
    cpu = "DefaultCPUAllocator: you tried to allocate 4096 bytes. Buy new RAM!"
    for text in (cpu, FULL.replace("OutOf", "OutOf\n")):
        report = find(text)
        assert (report["source"]["form"], report["others"]) == ("allocator", [])


@pytest.mark.slow
def test_what_real_failures_print(tmp_path):
    write_script(
        tmp_path,
        """
        import os, signal, torch
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): os.kill(os.getpid(), signal.SIGKILL)
        list(torch.utils.data.DataLoader(Data(), num_workers=1))
        """,
    )
    assert find(run_alone(tmp_path).stderr)["source"]["reporter"] == "a DataLoader worker"
    for cause, command in (
        ("killed", ["bash", "-c", "sh -c 'kill -9 $$'; true"]),
        ("host", [sys.executable, "-S", "-c", "bytearray(2**60)"]),
    ):
        done = subprocess.run(command, capture_output=True, text=True, env={"PATH": "/bin"})
        assert find(done.stderr)["causes"] == [cause]


def zipped(data):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("log", data)
    return archive.getvalue()


@pytest.mark.parametrize(
    ("compress", "words"),
    [(gzip.compress, "zcat"), (bz2.compress, "bzcat"), (lzma.compress, "xzcat"), (zipped, "unzip")],
)
def test_a_compressed_log_is_refused_by_name(tmp_path, compress, words):
    (tmp_path / "log").write_bytes(compress(FULL.encode()))
    status, out, err = call(tmp_path / "log")
    assert (status, out) == (2, "")
    assert "is compressed" in err and words in err


def test_text_that_only_starts_like_an_archive_is_read(tmp_path):
    assert explain_here(tmp_path, f"PKG ready\n{FULL}".encode())[0]["causes"] == ["full"]
