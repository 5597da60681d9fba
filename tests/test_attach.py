"""`whyoom attach` on programs that were started without it."""

import json
import shutil
import signal
import sys
import sysconfig
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from attaching import (
    ALLOW_TRACING,
    attach,
    held,
    hooked_slots,
    refusal,
    running,
    wait_until,
    watching,
)
from harness import build_library, free_port, report_on, torchrun
from shapes import assert_shape
from whyoom.report.model import ReportData

MIB = 1 << 20
# It trains until its input closes, and then replays the steps to show that no result has changed.
TRAINING = """
    import select, sys, time
    import numpy, torch
    from torch.utils.data import DataLoader

    def train(goes_on):
        torch.manual_seed(0)
        model = torch.nn.Linear(64, 64)
        history, steps, total = [], 0, 0
        while goes_on(steps):
            outputs = model(torch.randn(64, 64))
            loss = outputs.square().mean()
            loss.backward()
            with torch.no_grad():
                model.weight -= 0.001 * model.weight.grad
            model.zero_grad()
            KEEP
            steps += 1
        return steps, model.weight.tolist()

    def has_input(steps):
        if steps == 20:
            print("ready")
        return not select.select([sys.stdin], [], [], 0.01)[0]

    table = torch.ones(1 << 20)
    pictures = [numpy.ones(1 << 20, "u1") for _ in range(6)]
    steps, weights = train(has_input)
    print("same" if train(lambda done: done < steps)[1] == weights else "changed")
"""
LEAKING = TRAINING.replace("KEEP", "history.append(outputs.detach())")
HEALTHY = TRAINING.replace("KEEP", "pass")
# For each line of input it prints all of itself that attaching might change.
IDLE = """
    import ctypes, gc, os, signal, sys, threading, types
    import torch
    cache = {name: torch.ones(1 << 18) for name in "abc"}

    def state():
        allocator = (ctypes.c_void_p * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, allocator)
        slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
            ("PyType_GetSlot", ctypes.pythonapi))
        return (
            list(allocator), slot(types.CodeType, 52), slot(torch.nn.Parameter, 47),
            len(sys.modules), sys.meta_path, sys.path, list(globals()), dict(os.environ),
            gc.isenabled(), sys.gettrace(), threading.enumerate(), os.listdir("/proc/self/fd"),
            signal.pthread_sigmask(signal.SIG_BLOCK, []),
        )

    print("ready")
    while sys.stdin.readline():
        print(state())
"""


def threads(program):
    return psutil.Process(program.pid).num_threads()


def test_a_leak_is_found_with_what_was_held_before_and_the_results_stay(tmp_path):
    with running(tmp_path, LEAKING) as program:
        run = attach(tmp_path, program.pid, "--html", "page.html")
        assert program.finish() == "same\n"
    (finding,) = run.findings
    assert (finding["kind"], finding["blame"]["line"]) == ("values-kept", run.line("append"))
    assert finding["tensor_bytes_per_iteration"] == 64 * 64 * 4
    (process,) = run.report["processes"]
    assert held(process)["table"] == 4 * MIB
    assert held(process)["history[*]"] >= 20 * 64 * 64 * 4
    (pictures,) = process["inventory"]["host"]
    assert (pictures["holder"]["path"], pictures["bytes"] // MIB) == ("pictures[*]", 6)
    assert run.out.index("pictures") < run.out.index("table") < run.out.index("history.append")
    assert run.report["end"]["how"] == "detached"
    assert run.report["command"][1:] == ["train.py"]
    assert_shape(run.report, ReportData)
    assert report_on(tmp_path, run.report["recording"])["end"] == run.report["end"]
    assert "pictures" in (tmp_path / "page.html").read_text()


def test_an_idle_process_is_left_as_it_was_even_if_attach_is_killed(tmp_path):
    with running(tmp_path, IDLE) as program:
        before, alone = program.ask(), threads(program)
        with watching(tmp_path, program.pid) as watcher:
            assert hooked_slots(program.pid) > 0
            watcher.kill()
        wait_until(lambda: threads(program) == alone)
        assert hooked_slots(program.pid) == 0

        run = attach(tmp_path, program.pid, "--seconds", "0")
        assert hooked_slots(program.pid) == 0
        assert program.ask() == before
        program.finish()
    assert held(run.report["processes"][0]) == {"cache": 3 * MIB}
    assert not run.report["judged"]
    assert "nothing grows" not in run.out
    files = (tmp_path / run.report["recording"]).iterdir()
    assert sorted(file.suffix for file in files) == [".launch", ".whyoom"]


@pytest.mark.slow
def test_a_healthy_loop_is_judged_and_a_leak_is_found_again(tmp_path):
    for source, kinds in (HEALTHY, []), (LEAKING, ["values-kept"]):
        with running(tmp_path, source) as program:
            runs = [attach(tmp_path, program.pid) for _ in range(2)]
            assert program.finish() == "same\n"
        for run in runs:
            assert [finding["kind"] for finding in run.findings] == kinds
            assert run.report["unwatched"] == []
            assert ("nothing grows" in run.out) == (not kinds)


@pytest.mark.slow
def test_a_graph_from_before_is_listed_and_its_line_is_found(tmp_path):
    source = TRAINING.replace("KEEP", "total += loss").replace("== 20", "== 600")
    with running(tmp_path, source) as program:
        run = attach(tmp_path, program.pid)
    (finding,) = run.findings
    assert (finding["kind"], finding["blame"]["line"]) == ("graph-kept", run.line("total +="))
    holders = [entry["holder"] for entry in run.report["processes"][0]["inventory"]["host"]]
    assert any(one["path"] == "total" and one["graph_nodes"] > 600 for one in holders)


@pytest.mark.slow
@pytest.mark.parametrize(
    "item",
    [
        "numpy.ones(1 << 13)",
        "[float(i) for i in range(2000)]",
        "torch.ones(1 << 14)",
        "torch.from_numpy(numpy.ones(1 << 13))",
        "re.compile(str(step) + 'a' * 50), zlib.compressobj()",
    ],
)
def test_a_full_buffer_that_replaces_its_old_items_does_not_grow(tmp_path, item):
    source = f"""
        import itertools, re, time, zlib
        import numpy, torch
        model = torch.nn.Linear(64, 64)
        make = lambda step: ({item})
        ring = [make(step) for step in range(2000)]
        print("ready")
        for step in itertools.count():
            model(torch.randn(64, 64)).sum().backward()
            ring[step % len(ring)] = make(step)
            time.sleep(0.01)
    """
    with running(tmp_path, source) as program:
        run = attach(tmp_path, program.pid, "--seconds", "8")
    assert run.report["judged"]
    assert run.findings == []


@pytest.mark.slow
def test_memory_that_native_code_loses_is_still_found(tmp_path):
    build_library(tmp_path, "leaky")
    source = """
        import ctypes, time
        import torch
        model, library = torch.nn.Linear(64, 64), ctypes.CDLL("./libleaky.so")
        print("ready")
        while True:
            model(torch.randn(64, 64)).sum().backward()
            library.lose(1 << 16)
            time.sleep(0.01)
    """
    with running(tmp_path, source) as program:
        run = attach(tmp_path, program.pid)
    assert [finding["kind"] for finding in run.findings] == ["native-leak"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_watch_with_a_report(tmp_path, number):
    with running(tmp_path, HEALTHY) as program:
        with watching(tmp_path, program.pid, "--json", "report.json") as watcher:
            watcher.send_signal(number)
            assert watcher.wait() == 0
        assert hooked_slots(program.pid) == 0
        assert program.finish() == "same\n"
    assert json.loads((tmp_path / "report.json").read_text())["end"]["how"] == "detached"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last_line", "status", "how"),
    [
        ("sys.exit(3)", 3, "exit"),
        ("torch.empty(1 << 50)", 1, "out-of-memory"),
        ("os.kill(os.getpid(), 9)", -9, "unknown"),
    ],
)
def test_a_job_that_ends_while_it_is_watched(tmp_path, last_line, status, how):
    source = f"import os, sys, torch\nprint('ready')\ninput()\n{last_line}"
    with (
        running(tmp_path, source) as program,
        watching(tmp_path, program.pid, "--json", "report.json") as watcher,
    ):
        program.ask()
        assert (program.wait(), watcher.wait()) == (status, 0)
    assert json.loads((tmp_path / "report.json").read_text())["end"]["how"] == how


@pytest.mark.slow
def test_a_server_that_sleeps_between_requests(tmp_path):
    port = free_port()
    source = f"""
        import asyncio, torch
        model, seen = torch.nn.Linear(64, 64), [torch.ones(1 << 20)]
        async def answer(reader, writer):
            await reader.readuntil(b"\\r\\n\\r\\n")
            with torch.no_grad():
                seen.append(model(torch.ones(1024, 64)))
            writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nok")
            writer.close()
        async def main():
            server = await asyncio.start_server(answer, "127.0.0.1", {port})
            print("ready")
            await server.serve_forever()
        asyncio.run(main())
    """
    with (
        running(tmp_path, source) as program,
        watching(tmp_path, program.pid, "--json", "report.json") as watcher,
    ):
        for _ in range(100):
            with urlopen(f"http://127.0.0.1:{port}") as reply:
                assert reply.read() == b"ok"
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait() == 0
    report = json.loads((tmp_path / "report.json").read_text())
    assert held(report["processes"][0])["seen[*]"] == 4 * MIB
    assert [finding["blame"]["line"] for finding in report["findings"]] == [6]


@pytest.mark.slow
def test_training_on_another_thread_while_the_main_one_waits(tmp_path):
    source = LEAKING.replace(
        "steps, weights = train(has_input)",
        "from concurrent.futures import ThreadPoolExecutor as Pool; "
        "steps, weights = Pool().submit(train, has_input).result()",
    )
    with running(tmp_path, source) as program:
        run = attach(tmp_path, program.pid)
        assert program.finish() == "same\n"
    assert [finding["blame"]["line"] for finding in run.findings] == [run.line("append")]


@pytest.mark.slow
def test_a_jupyter_kernel(tmp_path):
    NotebookClient = pytest.importorskip("nbclient").NotebookClient
    import nbformat

    from test_notebook import Notebook

    client = NotebookClient(nbformat.v4.new_notebook(), timeout=300, coalesce_streams=True)
    client.reset_execution_trackers()
    with client.setup_kernel(cwd=str(tmp_path)):
        notebook = Notebook(client)
        notebook.run(ALLOW_TRACING + "import os, time, torch; features = torch.ones(1 << 20)")
        with watching(tmp_path, notebook.value("os.getpid()"), "--json", "report.json") as watcher:
            cell = """
                model, kept = torch.nn.Linear(64, 64), []
                for step in range(100):
                    kept.append(model(torch.ones(1024, 64)))
                    kept[-1].sum().backward()
            """
            assert notebook.run(cell) == []
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait() == 0
        assert notebook.value("int(features.sum())") == str(1 << 20)
    report = json.loads((tmp_path / "report.json").read_text())
    assert held(report["processes"][0])["features"] == 4 * MIB
    assert [finding["holder"] for finding in report["findings"]] == ["kept[*]"]


RANKS = """
    import os, time
    import torch, torch.distributed as dist
    from torch.utils.data import DataLoader

    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 400
        def __getitem__(self, index):
            return torch.ones(512, 64)

    if __name__ == "__main__":
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
        weights, kept = torch.ones((1 + dist.get_rank()) << 20), []
        for epoch in range(1000):
            for step, batch in enumerate(DataLoader(Data(), 2, num_workers=1)):
                outputs = model(batch)
                outputs.sum().backward()
                if dist.get_rank() == 1:
                    kept.append(outputs.detach())
                    if (epoch, step) == (0, 5):
                        print("ready")
                time.sleep(0.02)
"""


@pytest.mark.slow
def test_a_launchers_number_means_its_ranks_and_their_workers(tmp_path):
    with running(tmp_path, RANKS, torchrun(2)[1:]) as program:
        run = attach(tmp_path, program.pid, "--seconds", "12")
        for process in psutil.Process(program.pid).children(recursive=True):
            wait_until(lambda process=process: not process.is_running() or unhooked(process))
        assert program.poll() is None
    ranks = {p["rank"]: p for p in run.report["processes"] if p["inventory"]}
    assert [held(ranks[rank])["weights"] for rank in (0, 1)] == [4 * MIB, 8 * MIB]
    (finding,) = run.findings
    assert finding["blame"]["line"] == run.line("append")
    assert run.report["processes"][finding["process"]]["rank"] == 1
    assert run.report["unwatched"] == []


def unhooked(process):
    try:
        return hooked_slots(process.pid) == 0
    except (OSError, ValueError):
        return False


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("starts", ["before", "after"])
def test_a_leak_in_a_worker_that_starts(tmp_path, method, starts):
    source = f"""
        import time
        import numpy, torch

        class Data(torch.utils.data.IterableDataset):
            def __iter__(self):
                self.seen = []
                while True:
                    self.seen.append(numpy.ones(1 << 15))
                    yield torch.ones(64)

        if __name__ == "__main__":
            model = torch.nn.Linear(64, 64)
            loader = torch.utils.data.DataLoader(Data(), 2, num_workers=1,
                                                 multiprocessing_context={method!r})
            if {starts == "after"}:
                input("ready\\n")
            for step, batch in enumerate(loader):
                model(batch).sum().backward()
                time.sleep(0.05)
                if step == 2:
                    print("running")
    """
    with (
        running(tmp_path, source) as program,
        watching(tmp_path, program.pid, "-o", "run") as watcher,
    ):
        if starts == "after":
            program.ask()
        wait_until(lambda: report_on(tmp_path)["findings"])
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait() == 0
        for worker in psutil.Process(program.pid).children():
            wait_until(lambda worker=worker: unhooked(worker))
    report = report_on(tmp_path)
    (finding,) = report["findings"]
    assert "seen" in finding["holder"]
    assert report["processes"][finding["process"]]["worker"]


@pytest.mark.slow
def test_whyoom_need_not_be_in_the_jobs_environment(tmp_path):
    """Its Python sees only links to PyTorch and what that needs, from a path with odd letters."""
    packages = tmp_path / "packages"
    packages.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "whyoom" not in path.name and path.suffix != ".pth":
            (packages / path.name).symlink_to(path)
    folder = tmp_path / "l'été 2"
    source = LEAKING.replace(
        "    table =",
        "    import importlib.util; assert not importlib.util.find_spec('whyoom')\n    table =",
    )
    command = [sys.executable, "-S", "-c", "import sitecustomize, train"]
    with running(folder, source, command, {"PYTHONPATH": str(packages)}) as program:
        run = attach(folder, program.pid)
        assert program.finish() == "same\n"
    assert [finding["blame"]["line"] for finding in run.findings] == [run.line("append")]


@pytest.mark.slow
def test_the_job_says_nothing_if_its_folder_is_taken_away(tmp_path):
    with running(tmp_path, LEAKING) as program:
        alone = threads(program)
        with watching(tmp_path, program.pid, "-o", "run") as watcher:
            watcher.send_signal(signal.SIGSTOP)
            wait_until(lambda: shutil.rmtree(tmp_path / "run", True) or threads(program) == alone)
        assert hooked_slots(program.pid) == 0
        assert program.finish() == "same\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 14), reason="sys.remote_exec() is new in 3.14")
def test_pythons_own_way_in_is_enough_for_a_busy_job_and_can_be_switched_off(tmp_path):
    with running(tmp_path, HEALTHY) as program:
        run = attach(tmp_path, program.pid, "--seconds", "0")
        maps = Path(f"/proc/{program.pid}/maps").read_text().splitlines()
        assert not [line for line in maps if " r-xp " in line and len(line.split()) == 5]
        assert program.finish() == "same\n"
    assert held(run.report["processes"][0])["table"] == 4 * MIB
    with running(tmp_path, IDLE, env={"PYTHON_DISABLE_REMOTE_DEBUG": "1"}) as program:
        assert "not enabled" in refusal(tmp_path, program.pid)
