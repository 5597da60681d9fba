"""Runs inside each Python process of a trial by `whyoom fix`.

It serves patched sources under the paths of the originals, seeds the random generators so that
two runs can be compared, and notes each value that is differentiated.
"""

import functools
import io
import linecache
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, ModuleType
from typing import Any

_FOLDER = os.environ["WHYOOM_TRIAL"]


def _patched(path: str) -> bytes | None:
    """The trial's folder mirrors the file system, as far as that is patched."""
    copy = os.path.join(_FOLDER, "sources") + os.path.realpath(path)
    if not os.path.isfile(copy):
        return None
    with open(copy, "rb") as file:
        data = file.read()
    # For tracebacks and TorchScript. An entry without a time is never checked against the file.
    lines = io.StringIO(decode_source(data)).readlines()
    linecache.cache[path] = (len(data), None, lines, path)
    return data


def _serve_sources() -> None:
    get_code, open_code = SourceFileLoader.get_code, io.open_code

    # Cached bytecode is neither read, being the original's, nor written, being the user's.
    def get_patched_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        data = _patched(loader.path)
        return loader.source_to_code(data, loader.path) if data else get_code(loader, name)

    # The way in for runpy, and so for the main script of a spawned process.
    def open_patched_code(path: str) -> Any:
        data = _patched(path)
        return io.BytesIO(data) if data else open_code(path)

    SourceFileLoader.get_code = get_patched_code  # type: ignore[method-assign, assignment]
    io.open_code = open_patched_code


def _process_name() -> str:
    """The same in every run, as a process id is not."""
    processes = sys.modules.get("multiprocessing.process")
    identity = processes.current_process()._identity if processes else ()
    return "-".join(map(str, [os.environ.get("RANK", "main"), *identity]))


def _note(roots: Any) -> None:
    for root in roots if isinstance(roots, list | tuple) else [roots]:
        try:
            value = root.item() if root.numel() == 1 else root.detach().sum().item()
        except (AttributeError, RuntimeError):
            continue  # a graph edge, or a tensor without data, as under vmap
        path = os.path.join(_FOLDER, "values", _process_name())
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, b"%a\n" % value)
        os.close(descriptor)


def _noting(function: Callable[..., Any], first: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def noted(*arguments: Any, **options: Any) -> Any:
        _note(arguments[0] if arguments else options.get(first))
        return function(*arguments, **options)

    return noted


def _prepare_torch(torch: Any) -> None:
    torch.manual_seed(0)
    torch.autograd.backward = _noting(torch.autograd.backward, "tensors")
    torch.autograd.grad = _noting(torch.autograd.grad, "outputs")


_AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "torch": _prepare_torch,
    "random": lambda module: module.seed(0),
    "numpy.random": lambda module: module.seed(0),
}


def _follow_imports() -> None:
    execute = SourceFileLoader.exec_module

    def execute_and_prepare(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if prepare := _AFTER_IMPORT.pop(loader.name, None):
            prepare(module)

    SourceFileLoader.exec_module = execute_and_prepare  # type: ignore[method-assign, assignment]
    for name in _AFTER_IMPORT.keys() & sys.modules.keys():
        _AFTER_IMPORT.pop(name)(sys.modules[name])


def run_script() -> None:
    """What `python SCRIPT` does, from `python -c CODE SCRIPT`."""
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    if sys.path[0] == "":
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    main = vars(sys.modules["__main__"])
    main.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    exec(main["__loader__"].get_code("__main__"), main)


def install() -> None:
    # The interpreter reads its script in C, out of reach, so it is started again without one.
    if _patched(sys.argv[0]):
        options = sys.orig_argv[1 : -len(sys.argv)]
        start = f"__import__({__name__!r}).run_script()"
        os.execv(sys.executable, [sys.executable, *options, "-c", start, *sys.argv])
    _serve_sources()
    _follow_imports()
