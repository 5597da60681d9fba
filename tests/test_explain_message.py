"""`whyoom explain` on error messages and logs. The figures are made up."""

import json
import os
import pty
import resource
import subprocess
import textwrap

import pytest

from explaining import EXPLAIN, explain_here

MIB, GIB = 2**20, 2**30
KEYS = ("requested", "capacity", "free", "allocated", "reserved")


def modern(request="64.00 MiB", free="32.00 MiB", who="", allocated="7.00 GiB", idle="256.00 MiB"):
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {request}. GPU 0 has a "
        f"total capacity of 8.00 GiB of which {free} is free. {who}Of the allocated memory "
        f"{allocated} is allocated by PyTorch, and {idle} is reserved by PyTorch but unallocated."
    )


def own(size):
    return f"Including non-PyTorch memory, this process has {size} memory in use. "


def process(number, size):
    return f"Process {number} has {size} memory in use. "


MODERN = (64 * MIB, 8 * GIB, 32 * MIB, 7 * GIB, 7 * GIB + 256 * MIB)
OLD = (
    "CUDA out of memory. Tried to allocate 64.00 MiB (GPU 0; 8.00 GiB total capacity; "
    "7.00 GiB already allocated; 32.00 MiB free; "
)
ASYNC = """Allocation on device 0 would exceed allowed memory. (out of memory)
Currently allocated     : 7.00 GiB
Requested               : 64.00 MiB
Device limit            : 8.00 GiB
Free (according to CUDA): 0 bytes
PyTorch limit (set by user-supplied memory fraction)
                        : 17179869184.00 GiB"""
MPS = (
    "MPS backend out of memory (MPS allocated: 7.00 GB, other allocations: 1.00 GB, max allowed: "
    "8.00 GB). Tried to allocate 1.50 KB on private pool."
)
CPU = "DefaultCPUAllocator: can't allocate memory: you tried to allocate 5000000000 bytes."
WARNING = (
    "memory allocation failed with OOM on device 2 while trying to allocate 4096 bytes "
    "(free: 1024, total: 8589934592)."
)


@pytest.fixture
def explain(tmp_path):
    return lambda text: explain_here(tmp_path, text.encode() if isinstance(text, str) else text)


def figures(report):
    return tuple(report["message"][key] for key in KEYS)


WORDINGS = {
    "runtime": ("cuda runtime error (2) : out of memory at a.cu:1", (None,) * 5),
    "cached": (OLD + "256.00 MiB cached)", MODERN),
    "reserved-in-total": (OLD + "7.25 GiB reserved in total by PyTorch)", MODERN),
    "capacty": (modern().replace("capacity", "capacty"), MODERN),
    "hip": (modern().replace("CUDA", "HIP"), MODERN),
    "early-xpu": (
        modern().replace("CUDA", "XPU").replace(" of which 32.00 MiB is free", ""),
        (*MODERN[:2], None, *MODERN[3:]),
    ),
    "ends-at-gpu": (modern().split(" 0 has")[0], (64 * MIB, None, None, None, None)),
    "unknown-process-size": (modern(who=own("17179869184.00 GiB")), MODERN),
    "async": (ASYNC, (64 * MIB, 8 * GIB, 0, 7 * GIB, None)),
    "mps": (MPS, (1536, 8 * GIB, None, 7 * GIB, None)),
    "cpu": (CPU, (5_000_000_000, None, None, None, None)),
    "warning": (WARNING, (4096, 8 * GIB, 1024, None, None)),
    "wrapped": (textwrap.indent(textwrap.fill(modern(), 31), "[rank1]: "), MODERN),
    "windows": (textwrap.fill(modern(), 60).replace("\n", "\r\n").encode("utf-8-sig"), MODERN),
    "powershell": (textwrap.fill(modern(), 44).replace("\n", "\r\n").encode("utf-16"), MODERN),
    "json": (json.dumps({"error": textwrap.fill(modern(), 50)}), MODERN),
    "markdown": (modern(request="**64.00\N{NO-BREAK SPACE}MiB**"), MODERN),
}


@pytest.mark.parametrize(("text", "expected"), WORDINGS.values(), ids=WORDINGS)
def test_reads_the_figures(explain, text, expected):
    report, _ = explain(text)
    assert report["format"] == 1
    assert figures(report) == expected


CAUSES = [
    ("full", modern(), "cannot tell a leak from an iteration that is too large"),
    ("bad-size", modern(request="900.00 GiB"), "a shape is probably wrong"),
    ("bad-size", "CUDA out of memory. Tried to allocate more than 1EB memory.", "1 EiB or more"),
    ("over-capacity", modern(request="9.00 GiB"), "more than all of GPU 0"),
    ("large-request", modern("3.00 GiB", "1.00 GiB", allocated="6.00 GiB"), "quarter"),
    ("fragmentation", modern(allocated="5.00 GiB", idle="2.50 GiB"), "expandable_segments:True"),
    (
        "fraction",
        modern(free="5.00 GiB", who="2.25 GiB allowed; ", allocated="2.00 GiB"),
        "may use only 2.25 GiB",
    ),
    ("refused", modern(free="5.00 GiB", allocated="2.00 GiB"), "had 5 GiB free"),
    ("overcommitted", modern(free="0 bytes", allocated="11.00 GiB"), "spill into system RAM"),
    ("other-processes", modern(who=own("3.00 GiB"), allocated="2.00 GiB"), "hold 4.97 GiB"),
    ("other-processes", modern(allocated="2.00 GiB"), "hold up to 5.72 GiB"),
    (
        "other-processes",
        modern(who=process(5, "4.97 GiB") + process(6, "3.00 GiB"), allocated="2.00 GiB"),
        "hold 4.97 GiB",
    ),
    ("other-library", modern(who=own("7.95 GiB"), allocated="2.00 GiB"), "TensorFlow"),
    ("host", CPU, "not about the GPU"),
    ("outside-allocator", "RuntimeError: CUDA error: out of memory", "cannot tell"),
    ("unknown", WORDINGS["ends-at-gpu"][0], "figures that would tell are missing"),
    ("unknown", WARNING, "only a warning"),
    ("full", modern(request="20.00 MiB", free="2.00 MiB"), "1 to 10 MiB, or 18 to 20"),
]


@pytest.mark.parametrize(("cause", "text", "words"), CAUSES, ids=[case[0] for case in CAUSES])
def test_names_the_cause(explain, cause, text, words):
    report, output = explain(text)
    assert report["causes"][0] == cause
    assert words in output


def test_parts_add_up_to_the_gpu(explain):
    text = modern(who=own("7.50 GiB")).replace(
        "PyTorch, and", "PyTorch, with 1.00 GiB allocated in private pools (e.g., CUDA Graphs), and"
    )
    assert explain(text)[0]["parts"] == {
        "tensors": 6 * GIB,
        "private_pools": GIB,
        "fragments": 256 * MIB,
        "overhead": 256 * MIB,
        "other_processes": 480 * MIB,
        "rest": None,
        "free": 32 * MIB,
    }


def test_a_log_is_explained_by_its_last_whole_error(explain):
    lines = ["step 1", modern(request="1.00 GiB"), "retrying", modern(), modern()[:80], WARNING]
    report, output = explain("\n".join(lines))
    assert figures(report) == MODERN
    assert "line 4, of 4 such messages" in output


def test_a_log_larger_than_memory_is_searched():
    limit = 64 * MIB
    with subprocess.Popen(EXPLAIN, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        resource.prlimit(child.pid, resource.RLIMIT_DATA, (limit, limit))
        for _ in range(2 * limit // MIB):
            child.stdin.write(b"step 1 loss 0.5\n" * (MIB // 16))
        output, _ = child.communicate(modern().encode())
    assert f"line {2 * limit // 16 + 1:,}" in output.decode()


def test_json_on_standard_output_is_alone_there():
    command = [*EXPLAIN, "--json", "-"]
    done = subprocess.run(command, input=modern(), capture_output=True, text=True, check=True)
    assert figures(json.loads(done.stdout)) == MODERN
    assert "GPU 0 is full" in done.stderr


def test_a_paste_ends_with_one_ctrl_d():
    keyboard, terminal = pty.openpty()
    os.write(keyboard, modern().encode() + b"\n\x04")
    done = subprocess.run(EXPLAIN, stdin=terminal, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert "Ctrl-D" in done.stderr
    assert "GPU 0 is full" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "text", "words"),
    [
        ([], "", "no PyTorch out-of-memory message"),
        ([], "Requested: 4.00 GiB\nDone\n", "run it under `whyoom run`"),
        (["no\x1b[2Jfile"], "", r"cannot read no\x1b[2Jfile: No such file"),
        (["."], "", "Is a directory"),
        (["CUDA out of memory."], "", "pipe it in"),
        (["--json", "."], modern(), "cannot write"),
    ],
)
def test_bad_input_gets_one_line(arguments, text, words):
    done = subprocess.run([*EXPLAIN, *arguments], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
