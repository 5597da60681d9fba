"""The probe beside native code that forks, brings an allocator or redirects calls itself."""

import ctypes.util
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

from faults import assert_leak_is_named, program
from harness import build_library, record


def run_after(folder, before_torch, body, **options):
    """The leaking program, with some lines ahead of its import of torch. An alarm ends a hang."""
    preface = "import ctypes, os, signal\nsignal.alarm(120)\n" + textwrap.dedent(before_torch)
    run = record(folder, preface + program(body), **options)
    assert run.status == 0, run.err
    return run


def test_a_fork_whose_handler_waits_for_a_thread_that_allocates(tmp_path):
    library = build_library(tmp_path, "fork_handlers", "-pthread")
    body = """
    if not (pid := os.fork()):
        signal.alarm(60)
        train(STEPS)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    step()
    """
    run = run_after(tmp_path, f"ctypes.CDLL('{library}').start()", body)
    assert_leak_is_named(run)


# ctypes itself always binds at once.
LOAD = """
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
def load(name, flags):
    handle = libc.dlopen(f"./{name}.so".encode(), flags)
    assert handle
    return ctypes.CDLL(name, handle=handle)
NOW, LAZY = os.RTLD_DEEPBIND | os.RTLD_NOW, os.RTLD_DEEPBIND | os.RTLD_LAZY
"""


def plugins(folder, names, *flags):
    for name in names:
        build_library(folder, "plugin", "-Wl,-z,lazy", *flags).rename(folder / f"{name}.so")


def test_libraries_that_are_bound_to_an_allocator_of_their_own_keep_it(tmp_path):
    allocator = build_library(tmp_path, "own_malloc")
    plugins(tmp_path, ["now", "half", "lazy"], allocator)
    plugins(tmp_path, ["needed"])
    plugins(tmp_path, ["root"], "-Wl,--no-as-needed", tmp_path / "needed.so", allocator)
    before = """
now, half, lazy = load("now", NOW), load("half", LAZY), load("lazy", LAZY)
load("root", LAZY)
needed = load("needed", os.RTLD_LAZY)
now.begin(), half.begin()
"""
    body = """
    train(STEPS // 2)
    lazy.begin(), needed.begin()
    train(STEPS // 2)
    now.end(), half.end(), lazy.end(), needed.end()
    assert ctypes.c_int.in_dll(now, "calls").value == 8
    """
    assert_leak_is_named(run_after(tmp_path, LOAD + before, body))


def slot_of(library, symbol):
    table = subprocess.check_output(["readelf", "-rW", library], text=True)
    (line,) = [line for line in table.splitlines() if f" {symbol}@" in line]
    return int(line.split()[0], 16)


def test_under_jemalloc_only_the_libraries_that_use_it_are_hooked(tmp_path):
    plugins(tmp_path, ["now", "half", "plain", "redirected"])
    build_library(tmp_path, "own_malloc").rename(tmp_path / "tool.so")
    offsets = {name: slot_of(tmp_path / "plain.so", name) for name in ("malloc", "free")}
    before = f"""
def slot(library, name):
    base = ctypes.c_size_t.from_address(library._handle).value
    return ctypes.c_size_t.from_address(base + {offsets}[name])
def address(function):
    return ctypes.cast(function, ctypes.c_void_p).value
now, half, tool = load("now", NOW), load("half", LAZY), load("tool", os.RTLD_NOW)
plain, redirected = load("plain", os.RTLD_LAZY), load("redirected", os.RTLD_NOW)
now.begin(), half.begin()
slot(redirected, "malloc").value = address(tool.malloc)
"""
    body = """
    plain.begin()
    train(STEPS)
    now.end(), half.end(), plain.end()
    assert slot(redirected, "malloc").value == address(tool.malloc)
    assert slot(redirected, "free").value == address(libc.free)
    assert slot(plain, "malloc").value != address(libc.malloc)
    assert slot(plain, "free").value != address(libc.free)
    """
    preload = {"LD_PRELOAD": ctypes.util.find_library("jemalloc")}
    run = run_after(tmp_path, LOAD + before, body, env=preload)
    assert_leak_is_named(run)
    assert run.report["unwatched"] == []


def test_a_python_that_is_not_position_independent(tmp_path):
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("LDLIBRARY"))
    if library.suffix != ".so" or not library.exists():
        pytest.skip("this Python cannot be embedded")
    source = Path(__file__).with_name("native") / "fixed_python.c"
    flags = ["-no-pie", "-fno-pie", "-I", sysconfig.get_path("include")]
    link = [library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", *flags, "-o", tmp_path / "fixed", source, *link], check=True)
    command = ("--", "./fixed", sys.executable, "train.py")
    run = run_after(tmp_path, "", "train(STEPS)", program=command)
    assert_leak_is_named(run)
    assert run.report["unwatched"] == []
