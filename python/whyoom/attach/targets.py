"""Finds the processes to attach to, and what rules one out, without touching any."""

import contextlib
import os
import re
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import psutil

from whyoom.attach.permissions import status_field, why_not_permitted
from whyoom.errors import WhyoomError

_TORCH = re.compile(r"/torch/_C(\.cpython-(\d)(\d+\w*)-[\w-]+\.so)")
_PYTHON = re.compile(
    r"/(lib)?python[\d.]*\w*(\.so\S*)?( \(deleted\))?$|\.cpython-\d+", re.MULTILINE
)
_SUPPORTED = re.compile(r"3\.1[0-4]")
_FORKED_WITHOUT_EXEC = 0x40


@dataclass(frozen=True)
class Target:
    """A process that has PyTorch, or a Python that we may not look into."""

    process: psutil.Process
    refusal: str | None = None
    forked: bool = False
    helper: bool = False  # multiprocessing started it


def _read(process: psutil.Process, name: str) -> str:
    return Path(f"/proc/{process.pid}/{name}").read_text(errors="replace")


def _other_python(version: str) -> str:
    if not _SUPPORTED.fullmatch(version):
        return f"it runs Python {version}, and whyoom needs CPython 3.10 to 3.14, with the GIL"
    return (
        f"it runs Python {version}, and this whyoom was built for another; install whyoom for "
        f"Python {version}, in any environment, and attach with that"
    )


def _refusal(process: psutil.Process, maps: str, torch: "re.Match[str]") -> str | None:
    if torch[1] != EXTENSION_SUFFIXES[0]:
        return _other_python(f"{torch[2]}.{torch[3]}")
    if "/_probe.cpython-" in maps and (folder := process.environ().get("WHYOOM_FOLDER")):
        return f"`whyoom run` is recording it already; use `whyoom report --now {folder}`"
    if process.status() == psutil.STATUS_STOPPED:
        return f"it is stopped; let it go on with `fg` or `kill -CONT {process.pid}`"
    if process.status() == psutil.STATUS_TRACING_STOP:
        return why_not_permitted(process)
    return None


def _examine(process: psutil.Process) -> Target | None:
    try:
        maps = _read(process, "maps")
    except PermissionError:
        is_python = any("python" in Path(word).name for word in process.cmdline()[:1])
        return Target(process, why_not_permitted(process)) if is_python else None
    if not (torch := _TORCH.search(maps)):
        return None
    flags = int(_read(process, "stat").rpartition(")")[2].split()[6])
    return Target(
        process,
        _refusal(process, maps, torch),
        forked=bool(flags & _FORKED_WITHOUT_EXEC),
        helper=any("from multiprocessing." in word for word in process.cmdline()),
    )


def examine(process: psutil.Process) -> Target | None:
    """None if it has no PyTorch, or has ended."""
    with contextlib.suppress(psutil.Error, OSError):
        return _examine(process)
    return None


def family(root: psutil.Process) -> list[psutil.Process]:
    """It and all that it has started, each parent before its children."""
    with contextlib.suppress(psutil.Error):
        everyone = [root, *root.children(recursive=True)]
        return [process for process in everyone if process.pid != os.getpid()]
    return []


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def find_process(pid: int) -> psutil.Process:
    """`top` may show a thread's number, which stands for its process."""
    with contextlib.suppress(psutil.Error, ValueError):
        if is_alive(process := psutil.Process(int(status_field(pid, "Tgid")))):
            return process
    raise WhyoomError(
        f"there is no process {pid} here; `pgrep -af python` lists the running Pythons"
    )


def why_no_target(root: psutil.Process) -> str:
    """For a process in whose family `examine` has found nothing."""
    try:
        is_python = _PYTHON.search(_read(root, "maps"))
    except PermissionError:
        return why_not_permitted(root)
    if is_python:
        return (
            "it is Python, but has not imported PyTorch, and nor has a process that it started; "
            "if it is still starting, try again in a moment"
        )
    return (
        f"it is `{root.name()}`, not Python, and has started no Python that uses PyTorch; "
        "`pgrep -af python` lists the running Pythons"
    )
