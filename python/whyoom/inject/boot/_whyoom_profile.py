"""Measures the tensor memory around each statement, call and module of a trial run.

fix/fitting/profile.py reads what it writes, and explains the fields. A *window* lasts until the
next backward pass or update has ended: what a forward pass keeps adds up within one.
"""

import builtins
import contextlib
import functools
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from _whyoom_describe import Modules, describe, size_of, tensors_in
from _whyoom_instrument import BUILTIN, compile_instrumented

# A place that has run this often without touching a tensor is no longer measured.
_QUIET_CALLS = 500
# A place's high is news if it rises by this factor.
_NEWS = 1.01


class _Site:
    def __init__(self) -> None:
        self.calls = self.first = self.last = self.start = self.high = self.top = self.news = 0
        self.kept = self.kept_calls = self.outputs = self.largest = self.freed = 0
        self.has_graph = self.is_differentiated = self.is_random = self.mixes_rows = False
        self.ran_in_training = False
        self.value: dict[str, Any] | None = None
        self.least: int | None = None

    def note_gradient(self, *_: object) -> None:
        self.is_differentiated = True


class _Span:
    """A site that is running."""

    __slots__ = ("depth", "high", "profiler", "site", "start")

    def __init__(self, profiler: "Profiler", site: _Site, depth: int, start: int) -> None:
        self.profiler, self.site, self.depth = profiler, site, depth
        self.start = self.high = start

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.profiler.close(self, None)


_UNMEASURED = contextlib.nullcontext()


class Profiler:
    def __init__(self, on_gpus: bool) -> None:
        self._on_gpus = on_gpus
        self._thread: int | None = threading.get_ident()
        self._pid = os.getpid()
        self._has_torch = False
        self._places: list[tuple[str, str]] = []
        self._sites: list[_Site] = []
        self._modules = Modules()
        self._module_sites: dict[int, _Site] = {}
        self._spans: list[_Span] = []
        # By site: the bytes kept, the calls, the bytes returned, and the most that one call kept.
        self._window: dict[_Site, list[int]] = {}
        self._trained: set[int] = set()
        self._optimizers: set[int] = set()
        self._tick = self._peak = self._peak_tick = self._updates = self._backwards = 0
        self._module_calls = 0
        self._phase = self._after_backward = self._peak_phase = "forward"
        self._is_half = False
        vars(builtins)[BUILTIN] = self

    def compile(self, data: bytes, path: str) -> CodeType:
        def register(place: str) -> int:
            self._places.append((os.path.realpath(path), place))
            self._sites.append(_Site())
            return len(self._sites) - 1

        code: CodeType = compile_instrumented(data, path, register)
        return code

    # ---- What the instrumented code calls ----

    def statement(self, number: int) -> contextlib.AbstractContextManager[None]:
        return self._open(self._sites[number]) or _UNMEASURED

    def begin(self, number: int) -> _Span | None:
        return self._open(self._sites[number])

    def end(self, span: _Span | None, value: Any) -> Any:
        if span:
            self.close(span, value)
        return value

    def seen(self, number: int, value: Any) -> Any:
        if site := self._count(self._sites[number]):
            self._note_value(site, value)
        return value

    # ---- Measuring ----

    def _count(self, site: _Site) -> _Site | None:
        """The site, if this call of it is to be measured."""
        site.calls += 1
        if site.calls > _QUIET_CALLS and not site.value and site.high == site.start:
            return None
        if not self._has_torch or threading.get_ident() != self._thread:
            return None
        self._tick += 1
        site.first, site.last = site.first or self._tick, self._tick
        return site

    @functools.cached_property
    def _take_level(self) -> Callable[[bool], tuple[int, int]]:
        """A Python that the probe was not built for has none, and gives no peak."""
        probes = (getattr(finder, "probe", None) for finder in sys.meta_path)
        return getattr(next(filter(None, probes), None), "take_level", lambda on_gpus: (0, 0))

    def _level(self) -> int:
        live, high = self._take_level(self._on_gpus)
        if self._spans:
            self._spans[-1].high = max(self._spans[-1].high, high)
        if high >= self._peak:
            self._peak, self._peak_tick, self._peak_phase = high, self._tick, self._phase
        return live

    def _open(self, site: _Site) -> _Span | None:
        if not self._count(site):
            return None
        self._spans.append(span := _Span(self, site, len(self._spans), self._level()))
        return span

    def close(self, span: _Span, value: Any) -> None:
        """Also closes what an exception has left open within it."""
        live = self._level()
        returned = self._note_value(span.site, value)
        while len(self._spans) > span.depth:
            inner = self._spans.pop()
            site, kept = inner.site, live - inner.start
            if inner is not span:
                site.has_graph |= any(each.has_graph for each in self._window)
            if self._spans:
                self._spans[-1].high = max(self._spans[-1].high, inner.high)
            if inner.high > site.high * _NEWS:
                site.news = self._updates
            if inner.high >= site.high:
                site.start, site.high = inner.start, inner.high
            site.freed = max(site.freed, -kept)
            sums = self._window.setdefault(site, [0, 0, 0, 0])
            sums[:] = sums[0] + kept, sums[1] + 1, sums[2] + returned, max(sums[3], kept)
            if inner.high * _NEWS >= self._peak:
                self._reach(inner.high)

    def _reach(self, high: int) -> None:
        """All that ran in this window has a share in a new peak."""
        for site, sums in self._window.items():
            if high > site.top or sums[0] > site.kept:
                site.top = max(high, site.top)
                site.kept, site.kept_calls, site.outputs, site.largest = sums

    def _note_value(self, site: _Site, value: Any) -> int:
        """Returns the bytes of a tensor, or of a few."""
        torch = sys.modules["torch"]
        is_sampled = site.calls < 4 or site.calls.bit_count() == 1
        if value is None or not (is_sampled or isinstance(value, torch.Tensor | tuple)):
            return site.value["bytes"] if site.value and value is not None else 0
        # A value may be a stand-in that has no shape, as under vmap or a tracer.
        with self.paused(), torch._C.DisableTorchFunction(), contextlib.suppress(Exception):
            tensors = list(tensors_in(value, 1))
            size = sum(map(size_of, tensors))
            is_larger = size > (site.value["bytes"] if site.value else 0)
            if is_sampled or is_larger:
                found = describe(value, self._modules)
                if found and (not site.value or found["bytes"] > site.value["bytes"]):
                    site.value = found
            if isinstance(value, torch.optim.Optimizer):
                self._note_optimizer(value)
            for tensor in tensors:
                self._note_tensor(site, tensor, is_sampled)
            return size
        return 0

    def _note_tensor(self, site: _Site, tensor: Any, is_sampled: bool) -> None:
        self._is_half |= tensor.is_floating_point() and tensor.element_size() < 4
        if tensor.grad_fn is not None:
            site.has_graph = True
            if not site.is_differentiated:
                tensor.grad_fn.register_prehook(site.note_gradient)
        elif is_sampled and tensor.dtype is sys.modules["torch"].int64 and tensor.is_cpu:
            site.least = min(int(tensor.min()), site.least or 0) if tensor.numel() else None

    def _note_optimizer(self, optimizer: Any) -> None:
        for group in optimizer.param_groups:
            self._trained.update(map(id, group["params"]))

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        thread, self._thread = self._thread, None
        try:
            yield
        finally:
            self._thread = thread

    @contextlib.contextmanager
    def backward(self) -> Iterator[None]:
        """Checkpoints run the program's code again in a backward pass. That is not measured."""
        if threading.get_ident() != self._thread:
            yield
            return
        self._level()
        self._phase = "backward"
        try:
            with self.paused():
                yield
            self._backwards += 1
        finally:
            self._level()
            if self._spans and self._spans[-1].high * _NEWS >= self._peak:
                self._reach(self._spans[-1].high)
            self._phase = self._after_backward
            self._window = {}

    def before_update(self, optimizer: Any, has_closure: bool) -> None:
        self._level()
        self._phase = "forward" if has_closure else "update"
        self._after_backward = "update"
        self._note_optimizer(optimizer)

    def after_update(self, optimizer: Any) -> None:
        self._level()
        self._phase = self._after_backward = "forward"
        self._updates += 1
        self._window = {}
        if id(optimizer) not in self._optimizers or self._updates.bit_count() == 1:
            self._optimizers.add(id(optimizer))
            with self.paused():
                self._modules.survey(self._trained)

    def buffers(self) -> list[Any]:
        return [each for module in self._modules.alive() for each in module.buffers(recurse=False)]

    def _call_module(self, call: Any, module: Any, arguments: Any, options: Any) -> Any:
        if threading.get_ident() != self._thread:
            return call(module, *arguments, **options)
        number = self._modules.number(module)
        site = self._module_sites.setdefault(number, _Site())
        if not (span := self._open(site)):
            return call(module, *arguments, **options)
        if module.training:
            record = self._modules.records[number]
            settings, classes = record["settings"], record["classes"]
            is_random = bool(
                settings.get("dropout") or (settings.get("p") and "_DropoutNd" in classes)
            )
            for outer in self._spans:
                outer.site.ran_in_training = True
                outer.site.is_random |= is_random
                outer.site.mixes_rows |= "_BatchNorm" in classes
        result = None
        try:
            result = call(module, *arguments, **options)
            self._module_calls += 1
        finally:
            self.close(span, result)
        return result

    # ---- Beginning and end ----

    def start(self, torch: Any) -> None:
        call = torch.nn.Module._call_impl

        @functools.wraps(call)
        def measured_call(module: Any, /, *arguments: Any, **options: Any) -> Any:
            return self._call_module(call, module, arguments, options)

        torch.nn.Module._call_impl = measured_call
        self._has_torch = True

    def save(self, path: str) -> None:
        if not self._has_torch or os.getpid() != self._pid:
            return
        if self._spans:
            self.close(self._spans[0], None)
        self._level()
        self._thread = None
        self._modules.survey(None)
        sites: dict[str, dict[str, Any]] = {}
        for (file, place), site in zip(self._places, self._sites, strict=True):
            if site.calls:
                sites.setdefault(file, {})[place] = vars(site)
        for number, site in self._module_sites.items():
            self._modules.records[number]["site"] = vars(site)
        profile = {
            "main": os.path.realpath(getattr(sys.modules["__main__"], "__file__", "")),
            "peak": self._peak,
            "peak_tick": self._peak_tick,
            "peak_phase": self._peak_phase,
            "progress": [self._updates, self._backwards, self._module_calls],
            "is_half": self._is_half,
            "files": sorted({file for file, _ in self._places}),
            "sites": sites,
            "modules": self._modules.records,
        }
        with open(f"{path}.part", "w") as output:
            json.dump(profile, output)
        os.replace(f"{path}.part", path)
