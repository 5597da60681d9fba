"""Under whyoom a program prints, computes and exits as it does alone."""

import json
import os
import signal
import sys

import pytest

from harness import call, record, start, whyoom, write_script

LEAK = """
    import torch
    torch.manual_seed(0)
    model, total = torch.nn.Linear(64, 64), 0
    def step():
        global total
        total += model(torch.randn(64, 64)).tanh().sum()
"""


def test_everything_that_a_program_can_see_is_the_same(tmp_path):
    write_script(tmp_path / "site", "import builtins; builtins.OWN = 7", "sitecustomize.py")
    source = (
        LEAK
        + """
    import gc, os, random, signal, sys, sitecustomize
    random.seed(1)
    os.register_at_fork(before=lambda: print("fork"))
    signal.signal(signal.SIGCHLD, lambda *_: print("child"))
    for _ in range(60):
        step()
    print(total.item(), torch.rand(2), random.random(), sys.stdin.read(), OWN)
    print(sys.argv, sys.path, __name__, sys.modules["__main__"].__file__, sitecustomize.__file__)
    print(sys.gettrace(), gc.isenabled(), signal.pthread_sigmask(signal.SIG_BLOCK, []))
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no children")
    (lambda: 1 / 0)()
    """
    )
    program = ("train.py", "--json", "a b", "-o", "--", "é")
    options = {"env": {"PYTHONPATH": str(tmp_path / "site")}, "input": "typed\n"}
    run = record(tmp_path, source, program=program, **options)
    alone = call([sys.executable, *program], tmp_path, **options)
    assert run.report["processes"][0]["censuses"] >= 2
    assert (run.out, run.status) == (alone.stdout, alone.returncode)
    assert "ZeroDivisionError" in alone.stderr
    assert alone.stderr in run.err


@pytest.mark.parametrize(
    ("source", "status", "how"),
    [("raise SystemExit(3)", 3, "exit"), ("import os; os.abort()", -signal.SIGABRT, "signal")],
)
def test_a_program_without_torch_keeps_its_status(tmp_path, source, status, how):
    run = record(tmp_path, source, fresh=True)
    assert (run.status, run.report["end"]["how"], run.findings) == (status, how, [])
    assert "no process of this job imported torch" in run.text


def test_a_module_runs_as_python_would_run_it(tmp_path):
    program = ("-m", "train", "-x", "--", "1")
    run = record(tmp_path, "import sys; print(sys.argv, sys.path[0], __name__)", program=program)
    assert run.out == call([sys.executable, *program], tmp_path).stdout


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(tmp_path, send):
    job = start(
        tmp_path,
        """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
        print("ready", flush=True)
        while signal.sigwait([signal.SIGUSR1, signal.SIGTERM]) == signal.SIGUSR1:
            print("signal", flush=True)
        """,
    )
    assert job.stdout.readline() == "ready\n"
    send(job.pid, signal.SIGUSR1)
    assert job.stdout.readline() == "signal\n"
    job.terminate()
    assert job.communicate()[0] == ""
    assert job.returncode == 0


def test_growth_is_announced_and_ctrl_c_gives_the_report(tmp_path):
    job = start(
        tmp_path,
        LEAK + "\n    import time\n    while True:\n        step(); time.sleep(0.002)\n",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert job.stderr.readline().startswith("whyoom: so far total.grad_fn grows by")
    assert "still running" in whyoom(tmp_path, "report", "run").stdout
    os.killpg(job.pid, signal.SIGINT)
    err = job.communicate()[1]
    assert job.returncode == -signal.SIGINT
    assert "KeyboardInterrupt" in err and "so far" not in err
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["end"]["signal"] == signal.SIGINT
    assert report["findings"][0]["blame"]["source"].strip().startswith("total +=")


def test_growth_that_no_object_holds_is_announced_as_memory(tmp_path):
    source = """
        import sqlite3, time, torch
        model, database = torch.nn.Linear(64, 64), sqlite3.connect(":memory:")
        database.execute("create table vectors (data blob)")
        while True:
            model(torch.randn(64, 64)).sum().backward()
            database.execute("insert into vectors values (zeroblob(50000))")
            time.sleep(0.005)
    """
    job = start(tmp_path, source)
    line = job.stderr.readline()
    job.terminate()
    job.communicate()
    assert line.startswith("whyoom: so far memory grows by")


def test_a_sum_of_200000_losses_is_diagnosed_and_then_dropped(tmp_path):
    run = record(
        tmp_path,
        """
        import torch
        weight, total = torch.ones(1, requires_grad=True), 0
        for _ in range(200_000):
            total = total + (weight * 2).sum()
        torch.empty(1)
        try:
            torch.empty(1 << 50)  # so that a heap snapshot walks the whole chain
        except RuntimeError:
            del total
        print("dropped")
        """,
    )
    assert (run.status, run.out) == (0, "dropped\n")
    error, leak = run.findings
    assert error["error"]["holders"][0]["graph_nodes"] > 600_000
    assert (leak["holder"], leak["blame"]["line"]) == ("total.grad_fn", 4)


def test_a_heap_snapshot_runs_none_of_the_programs_code(tmp_path):
    run = record(
        tmp_path,
        """
        import os, torch
        log = os.open("calls", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        def note(name):
            os.write(log, name.encode() + b"\\n")

        class Nosy(list):
            def __len__(self): note("len"); raise RuntimeError
            def __getattr__(self, name): note("getattr"); raise RuntimeError
            def __repr__(self): note("repr"); raise RuntimeError
            def __sizeof__(self): note("sizeof"); raise RuntimeError

        class Mode(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                if function.__name__ not in ("linear", "tanh", "randn"):
                    note(function.__name__)
                return function(*args, **(kwargs or {}))

        model, kept = torch.nn.Linear(64, 64), Nosy()
        unpack = lambda saved: note("unpack")
        with Mode(), torch.autograd.graph.saved_tensors_hooks(lambda t: [0], unpack):
            for _ in range(60):
                kept.append(model(torch.randn(64, 64)).tanh())
        """,
    )
    assert run.findings[0]["blame"]["line"] == run.line("kept.append")
    assert (tmp_path / "calls").read_text() == ""
