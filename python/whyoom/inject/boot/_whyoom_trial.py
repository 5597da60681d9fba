"""Runs inside each Python process of a trial run of `whyoom fix`.

It serves patched sources under the paths of the originals, seeds the random generators so that
two runs can be compared, and notes each value that is differentiated and what gets a gradient.
For a program that is too big, it also notes each update of the weights, and runs the profiler.
"""

import atexit
import contextlib
import functools
import gc
import io
import itertools
import linecache
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, ModuleType
from typing import Any

from _whyoom_start import load_libraries
from _whyoom_updates import Updates

_FOLDER = os.environ["WHYOOM_TRIAL"]
# "cpu" or "gpu", for the memory to profile.
_PROFILED = os.environ.get("WHYOOM_PROFILE")
_LIBRARIES = load_libraries()
_MOST_CALL_STACKS = 64
_calls: Counter[int | None] = Counter()
_profiler: Any = _PROFILED and __import__("_whyoom_profile").Profiler(_PROFILED == "gpu")
_updates: Updates | None = None


@functools.cache
def _patched_paths() -> list[str]:
    with open(os.path.join(_FOLDER, "sources"), "rb") as file:
        return os.fsdecode(file.read()).split("\0")


def _patched(path: str) -> bytes | None:
    if (real := os.path.realpath(path)) not in _patched_paths():
        return None
    with open(os.path.join(_FOLDER, f"source-{_patched_paths().index(real)}"), "rb") as file:
        data = file.read()
    # For tracebacks and TorchScript. An entry without a time is never checked against the file.
    lines = io.StringIO(decode_source(data)).readlines()
    linecache.cache[path] = (len(data), None, lines, path)
    return data


def _is_profiled(path: str) -> bool:
    if not _profiler or not os.path.isfile(path):
        return False
    return not _LIBRARIES.is_library(os.path.realpath(path))


def _serve_sources() -> None:
    get_code, open_code = SourceFileLoader.get_code, io.open_code

    # Cached bytecode is neither read, being the original's, nor written, being the user's.
    def get_patched_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        data = _patched(loader.path)
        if _is_profiled(loader.path):
            code: CodeType = _profiler.compile(data or loader.get_data(loader.path), loader.path)
            return code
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


def _append(topic: str, line: str) -> None:
    path = os.path.join(_FOLDER, f"{_process_name()}.{topic}")
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def _note_values(roots: Any) -> None:
    for root in roots if isinstance(roots, list | tuple) else [roots]:
        try:
            value = root.item() if root.numel() == 1 else root.detach().sum().item()
        except (AttributeError, RuntimeError):
            continue  # a graph edge, or a tensor without data, as under vmap
        _append("values", f"{time.time()} {value}")
        if _updates:
            _updates.loss += value.real


def _phase_of_backward(function: Callable[..., Any]) -> Any:
    return _profiler.backward()(function) if _profiler else function


def _note_gradients(receivers: list[Any]) -> None:
    """A type and a shape are the same in every run, and need no variable to be looked up."""
    names = [f"{type(t).__name__} {[] if t.is_nested else list(t.shape)}" for t in receivers]
    _append("gradients", "\t".join(names))


def _is_sampled() -> bool:
    """Calls 1, 2, 4, 8 and so on from each call stack."""
    frame: Any = sys._getframe()
    stack = []
    while frame := frame.f_back:
        stack.append((frame.f_code.co_filename, frame.f_lineno))
    key = hash(tuple(stack))
    counted = key if key in _calls or len(_calls) < _MOST_CALL_STACKS else None
    _calls[counted] += 1
    return _calls[counted].bit_count() == 1


def _instances(base: type) -> list[Any]:
    """It all happens within one call of `list`, so no other thread runs while we hold every
    object. That thread could not finish a tuple that it was building."""
    family, objects = [base], list[Any]()
    for kind in family:
        family += type.__subclasses__(kind)
    fill: Iterator[Any] = filter(None, map(objects.extend, itertools.starmap(gc.get_objects, [()])))
    empty: Iterator[Any] = filter(None, itertools.starmap(objects.clear, [()]))
    chosen = itertools.compress(objects, map(set(family).__contains__, map(type, objects)))
    return list(itertools.chain(fill, chosen, empty))


def _leaves(tensor_type: type) -> list[Any]:
    """From the heap: a walk of the graph could crash the program later."""
    leaves = []
    for tensor in _instances(tensor_type):
        with contextlib.suppress(RuntimeError):  # a view whose base has been changed
            if tensor.requires_grad and tensor.is_leaf:
                tensor._fix_weakref()  # its graph may be its only owner
                leaves.append(tensor)
    return leaves


def _gradient_state(leaf: Any) -> tuple[int, int] | None:
    with contextlib.suppress(RuntimeError):  # an inference tensor has no version
        if (gradient := leaf.grad) is not None:
            return gradient._cdata, gradient._version
    return None


def _save_profile() -> None:
    if _profiler:
        _profiler.save(os.path.join(_FOLDER, f"{_process_name()}.profile"))


def _stop() -> None:
    """At once: what the program would print or save on an interrupt is no result of its own."""
    _save_profile()
    _append("stopped", "")
    os._exit(0)


def _prepare_torch(torch: Any) -> None:
    global _updates
    if _profiler:
        _profiler.start(torch)
    if last := os.environ.get("WHYOOM_UPDATES"):
        _updates = Updates(int(last), _profiler, _append, _stop)
        _updates.start(torch)
    backward = _phase_of_backward(torch.autograd.backward)
    grad = _phase_of_backward(torch.autograd.grad)

    @functools.wraps(backward)
    def noted_backward(tensors: Any, *arguments: Any, **options: Any) -> None:
        _note_values(tensors)
        if not _is_sampled():
            backward(tensors, *arguments, **options)
            return
        with torch._C.DisableTorchFunction():
            earlier = [(leaf, _gradient_state(leaf)) for leaf in _leaves(torch.Tensor)]
        try:
            backward(tensors, *arguments, **options)
            with torch._C.DisableTorchFunction():
                _note_gradients([t for t, was in earlier if _gradient_state(t) not in (None, was)])
        finally:
            earlier.clear()  # a traceback may keep this frame

    @functools.wraps(grad)
    def noted_grad(outputs: Any, *arguments: Any, **options: Any) -> Any:
        _note_values(outputs)
        gradients = grad(outputs, *arguments, **options)
        if _is_sampled():
            _note_gradients([each for each in gradients if isinstance(each, torch.Tensor)])
        return gradients

    torch.manual_seed(0)
    torch.autograd.backward, torch.autograd.grad = noted_backward, noted_grad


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
    if _patched(sys.argv[0]) or _is_profiled(sys.argv[0]):
        options = sys.orig_argv[1 : -len(sys.argv)]
        start = f"__import__({__name__!r}).run_script()"
        os.execv(sys.executable, [sys.executable, *options, "-c", start, *sys.argv])
    atexit.register(_save_profile)
    _serve_sources()
    _follow_imports()
