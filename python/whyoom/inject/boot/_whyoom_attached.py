"""Runs on a new thread in a process that `whyoom attach` has reached, until that lets go.

The program runs meanwhile, and may be going through `sys.modules`. So this adds nothing there: it
imports only what PyTorch has, and whyoom's own files are run without being imported.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _run_file(relative: str) -> "dict[str, Any]":
    path = os.path.normpath(os.path.join(os.path.dirname(__file__), relative))
    names: dict[str, Any] = {"__name__": "_whyoom", "__file__": path}
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), names)
    return names


def _is_importing_torch() -> bool:
    spec = getattr(sys.modules.get("torch"), "__spec__", None)
    return bool(getattr(spec, "_initializing", False))


def _follow_forks_and_exit(probe: "Any") -> None:
    """Python cannot forget a fork handler, so these two stay. They do nothing once detached."""
    import atexit

    died_of_memory = _run_file("_whyoom_start.py")["_died_of_memory"]
    atexit.register(lambda: probe.attached_by() and probe.stop(died_of_memory()))
    os.register_at_fork(after_in_child=probe.after_fork)


def _load_probe(path: str) -> "Any":
    from importlib.machinery import ExtensionFileLoader, ModuleSpec

    loader = ExtensionFileLoader("whyoom._probe", path)
    probe = loader.create_module(ModuleSpec(loader.name, loader, origin=path))
    loader.exec_module(probe)
    return probe


def _answer(path: str, failure: str) -> None:
    """The line's end says that it is whole."""
    with open(path, "ab") as file:
        file.write(failure.encode(errors="replace") + b"\n")


def _visit(probe_file: str, folder: str, answer: str, helper: bool, forked: bool) -> None:
    import threading
    import time

    lock = os.path.join(os.path.dirname(answer), "lock")
    while _is_importing_torch():
        time.sleep(0.1)
    probe = _load_probe(probe_file)
    if probe.is_new():
        _follow_forks_and_exit(probe)
    if probe.attached_by() == lock:  # it was forked from one that had the probe by then
        return _answer(answer, "")
    libraries = _run_file("../../libraries.py")
    libraries["find_own_code"]()
    owners = libraries["PACKAGE_MARKS"], libraries["library_paths"], libraries["own_paths"]
    if failure := probe.attach(
        lock, folder, *owners, threading.main_thread().ident, helper, forked
    ):
        return _answer(answer, failure)
    try:
        _answer(answer, "")
    finally:
        probe.stay_attached()
        os.unlink(answer)


def main(probe_file: str, folder: str, answer: str, helper: bool, forked: bool) -> None:
    """The file `answer` exists from now until the hooks are gone. We may have been sent more than
    once, and then only the first goes on."""
    os.close(os.open(answer, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC, 0o666))
    try:
        _visit(probe_file, folder, answer, helper, forked)
    except Exception as error:
        _answer(answer, f"it cannot load whyoom: {error}")
