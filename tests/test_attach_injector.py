"""whyoom-inject, which borrows the main thread of a running Python. These need no PyTorch."""

import itertools
import platform
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from attaching import running, wait_until
from harness import build_library
from whyoom import _engine

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is only built there")

INJECTOR = Path(_engine.__file__).with_name("whyoom-inject")


def inject(program, statement="print('here')", env=None):
    return subprocess.run([INJECTOR, str(program.pid), statement], env=env).returncode


def await_sleep(program):
    wait_until(lambda: psutil.Process(program.pid).status() == psutil.STATUS_SLEEPING)


@pytest.mark.parametrize(
    "wait",
    [
        "time.sleep(1000)",
        "select.select([], [], [])",
        "select.poll().poll(1000_000)",
        "select.epoll().poll()",
        "threading.Event().wait(1000)",
        "socket.create_server(('127.0.0.1', 0)).accept()",
        "signal.pause()",
        "ctypes.CDLL(None).sleep(1000)",
        "input()",
        "while True: pass",
    ],
)
def test_the_statement_runs_and_the_wait_goes_on_until_ctrl_c(tmp_path, wait):
    source = f"""
        import ctypes, select, signal, socket, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            print("ready")
            {wait}
            print("woke")
        except KeyboardInterrupt:
            print("interrupted")
    """
    with running(tmp_path, source) as program:
        for _ in range(2):
            if "while" not in wait:
                await_sleep(program)
            assert inject(program) == 0
            assert program.stdout.readline() == "here\n"
        wait_until(lambda: psutil.Process(program.pid).num_threads() == 1)
        if "while" not in wait:
            await_sleep(program)
        program.send_signal(signal.SIGINT)
        assert program.stdout.readline() == "interrupted\n"


@pytest.mark.parametrize("asleep", [False, True])
def test_the_program_goes_on_whole_whenever_the_injector_is_killed(tmp_path, asleep):
    library = build_library(tmp_path, "busy_registers")
    source = f"""
        import ctypes, mmap, signal, sys
        with open("stop", "r+b") as file:
            stop = ctypes.c_char.from_buffer(mmap.mmap(file.fileno(), 1))
        values_last = ctypes.CDLL({str(library)!r}).values_last
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR2])
        print("ready")
        print(sys.stdin.read() == "" if {asleep} else values_last(ctypes.byref(stop)) == 1)
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []) == {{signal.SIGUSR2}})
    """
    (tmp_path / "stop").write_bytes(b"\0")
    with running(tmp_path, source) as program:
        status = Path(f"/proc/{program.pid}/status")
        for step in itertools.count(1):
            # SIGUSR2 alone is blocked again once the thread has found its way back.
            wait_until(lambda: "SigBlk:\t0000000000000800" in status.read_text())
            if asleep:
                await_sleep(program)
            if not inject(program, "pass", {"LD_PRELOAD": str(library), "DIE_AT": str(step)}):
                break
            assert step < 200
        assert step > 20
        with open(tmp_path / "stop", "r+b") as stop:
            stop.write(b"\1")
        assert program.finish() == "True\nTrue\n"


def test_no_signal_is_lost_meanwhile(tmp_path):
    source = """
        import os, signal, time
        signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"got\\n"))
        print("ready")
        time.sleep(1000)
    """
    with running(tmp_path, source) as program:
        process = psutil.Process(program.pid)
        for _ in range(20):
            await_sleep(program)
            with subprocess.Popen([INJECTOR, str(program.pid), "pass"]) as injector:
                while injector.poll() is None and process.status() == psutil.STATUS_SLEEPING:
                    pass
                program.send_signal(signal.SIGUSR1)
            assert (injector.returncode, program.stdout.readline()) == (0, "got\n")


def test_a_stopped_process_stays_so(tmp_path, capfd):
    with running(tmp_path, "input('ready\\n')") as program:
        program.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(program.pid).status() == psutil.STATUS_STOPPED)
        assert inject(program) == 1
        wait_until(lambda: psutil.Process(program.pid).status() == psutil.STATUS_STOPPED)
        program.send_signal(signal.SIGCONT)
        assert program.ask() == ""
        program.finish()
    assert capfd.readouterr().out == "a signal has stopped it\n"
