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
    libraries = _run_file("../../libraries.py")
    libraries["find_own_code"]()
    # An earlier `whyoom attach` may have been killed a moment ago.
    for _ in range(30):
        if probe.attached_by() not in (None, lock):
            time.sleep(0.1)
    if other := probe.attached_by():
        return _answer(answer, "" if other == lock else "another `whyoom attach` is watching it")
    if probe.is_on():
        return _answer(answer, "it is already being recorded, by whyoom.watch() or %load_ext")
    owners = libraries["PACKAGE_MARKS"], libraries["library_paths"], libraries["own_paths"]
    main_thread = threading.main_thread().ident
    failure = probe.attach(lock, folder, *owners, main_thread, helper, forked)
    try:
        _answer(answer, failure or "")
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
