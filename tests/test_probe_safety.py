"""Whatever happens while the probe works, the program finds its interpreter as it left it."""

import signal
import sys
import sysconfig

import pytest

from faults import assert_leak_is_named, record_unharmed
from harness import build_library, call, record, write_script


def test_the_collector_stays_the_programs_while_the_probe_works(tmp_path):
    """Setting a trace function runs audit hooks, and so lets other threads in."""
    body = """
    import gc, threading, weakref
    def collects_by_itself():
        cycle = lambda: None
        cycle.self, gone = cycle, weakref.ref(cycle)
        del cycle
        ballast = [[] for _ in range(50_000)]
        return gone() is None
    seen = []
    def meanwhile():
        if not (pid := os.fork()):
            os._exit(not collects_by_itself())
        seen.append((gc.isenabled(), os.waitpid(pid, 0)[1]))
        gc.disable()
    def audit(event, arguments):
        if event == "sys.settrace" and not seen:
            thread = threading.Thread(target=meanwhile)
            thread.start()
            thread.join()
    sys.addaudithook(audit)
    train(STEPS)
    assert (seen, gc.isenabled()) == ([(True, 0)], False), seen
    gc.enable()
    assert collects_by_itself()
    """
    assert_leak_is_named(record_unharmed(tmp_path, body))


def test_a_failed_allocation_leaves_torch_functions_on_and_nothing_alive(tmp_path):
    source = """
        import ctypes, gc, weakref, torch
        library = ctypes.CDLL(torch.__path__[0] + "/lib/libtorch_cpu.so")
        functions_are_off = library._ZN2at4impl22PythonTorchFunctionTLS18get_disabled_stateEv
        should_fail = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "should_fail")
        should_fail.value = ctypes.cast(functions_are_off, ctypes.c_void_p).value
        model = torch.nn.Linear(8, 8)
        optimizer = object.__new__(torch.optim.SGD)
        optimizer.param_groups = [{"params": list(model.parameters())}]
        model(torch.ones(8)).sum().backward()
        gone = weakref.ref(model)
        del model
        with torch.device("meta"):
            print(torch.ones(1).device, gc.isenabled(), gone())
    """
    run = record(tmp_path, source, env={"LD_PRELOAD": str(build_library(tmp_path, "saboteur"))})
    assert "no memory" in run.report["processes"][0]["stopped_because"]
    assert (run.status, run.out) == (0, "meta True None\n")


def test_a_collector_with_another_layout_is_not_walked(tmp_path):
    """CPython never reads the threshold of the frozen objects' generation."""
    source = """
        import ctypes, gc, sys
        gc.disable()
        gc.set_threshold(54321)
        newest = []
        youngest = id(newest) - 16
        while ctypes.c_int.from_address(youngest + 16).value != 54321:
            youngest = ctypes.c_size_t.from_address(youngest).value & ~3
        frozen = youngest + 3 * 24 + (8 if sys.version_info < (3, 14) else 0)
        ctypes.c_int.from_address(frozen + 16).value = 7
        import torch
        print(torch.ones(3).sum().item())
    """
    run = record(tmp_path, source)
    assert (run.status, run.out) == (0, "3.0\n")
    assert "garbage collector" in run.report["processes"][0]["stopped_because"]
    assert run.report["unwatched"]


@pytest.mark.parametrize(
    ("number", "start"),
    [(signal.SIGINT, "work()"), (signal.SIGTERM, "threading.Thread(target=work).start()")],
    ids=["ctrl-c", "sigterm to another thread"],
)
def test_a_signal_ends_the_wait_for_a_heap_snapshot(tmp_path, number, start):
    build_library(tmp_path, "sized", "-I", sysconfig.get_path("include"))
    source = f"""
        import ctypes, os, signal, threading, time, libsized, torch
        signal.signal({number}, signal.default_int_handler)
        table = type("Table", (libsized.Sized,), {{}})()
        table.work = ctypes.PyDLL("{build_library(tmp_path, "interrupter")}").interrupt_and_spin
        model, kept = torch.nn.Linear(64, 64), []
        def work():
            while table.work:
                kept.append(model(torch.ones(64, 64)))
                time.sleep(0.01)
        try:
            {start}
            while True:
                time.sleep(0.01)
        except KeyboardInterrupt:
            table.work = None
        try:
            os.waitpid(-1, os.WNOHANG | 0x40000000)  # __WALL
        except ChildProcessError:
            print("no children")
    """
    run = record(tmp_path, source, env={"SIGNAL": str(int(number))})
    assert (run.status, run.out) == (0, "no children\n")
    assert "interrupted" in run.report["processes"][0]["census_failure"]
    assert "the program was interrupted" in run.text


def test_a_gradient_that_is_half_dropped_is_left_alone(tmp_path):
    """No code that drops one has its name, and the second time it is the probe's own thread."""
    source = """
        import threading, torch, whyoom
        weight, other = (torch.nn.Parameter(torch.ones(1000)) for _ in range(2))
        NAME = "GRAD".lower()
        class Note:
            def __del__(self):
                finalizers.pop()()
        def prepare():
            (weight + other).square().sum().backward()
            weight.grad.note = Note()
        def drop():
            delattr(weight, NAME)
        def look():
            with whyoom.watch():
                print(len(whyoom.holders(other)) > 0)
        def wait():
            inside.set()
            leave.wait()
        inside, leave = threading.Event(), threading.Event()
        finalizers = [look, wait]
        prepare()
        thread = threading.Thread(target=drop)
        thread.start()
        inside.wait()
        look()
        leave.set()
        thread.join()
        prepare()
        drop()
        print(getattr(weight, NAME), sum(torch.ones(1000).sum().item() for _ in range(100)))
    """
    write_script(tmp_path, source)
    done = call([sys.executable, "train.py"], tmp_path, env={"MALLOC_PERTURB_": "165"})
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\nTrue\nNone 100000.0\n", "")


def test_gradients_are_known_whatever_other_threads_mention(tmp_path):
    source = """
        import threading, torch
        def idle():
            threading.Event().wait()
            idle.grad = None
        threading.Thread(target=idle, daemon=True).start()
        for _ in range(40):
            head = torch.nn.Linear(8, 8)
            head(torch.ones(8)).sum().backward()
    """
    run = record(tmp_path, source)
    assert [finding["kind"] for finding in run.findings] == ["parameters-rebuilt"]


def test_the_probe_makes_pytorch_neither_throw_nor_warn(tmp_path):
    source = """
        import ctypes, torch
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(context, inputs):
                context.save_for_backward(inputs)
                return 2 * inputs
            @staticmethod
            def backward(context, gradient):
                return 2 * gradient
        thrown = ctypes.c_int.in_dll(ctypes.CDLL(None), "thrown")
        before = thrown.value
        table = torch.nn.Embedding(64, 8, sparse=True)
        table.mask = torch.nn.Parameter(torch.eye(4).to_sparse())
        spent = Double.apply(table(torch.arange(4))).sum()
        spent.backward()
        with torch.inference_mode():
            cache = torch.zeros(1, 256)
            for _ in range(80):
                cache = torch.cat([cache, torch.ones(64, 256)])
        print(thrown.value - before)
    """
    library = build_library(tmp_path, "saboteur")
    run = record(
        tmp_path, source, env={"LD_PRELOAD": str(library), "TORCH_SHOW_CPP_STACKTRACES": "1"}
    )
    assert (run.status, run.out) == (0, "0\n")
    assert "symbolizing" not in run.err
    (process,) = run.report["processes"]
    assert process["censuses"] and not process["census_failure"]
    assert run.findings[0]["blame"]["line"] == run.line("torch.cat")
