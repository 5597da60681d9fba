"""Notes each update of the weights in a trial run, and can end the run after some of them.

A batch that is taken in parts calls backward() more often, but has to give the same updates.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

# After this many updates, the gradients are measured at powers of two.
_MEASURED_UPDATES = 64


def _sum_of_norms(tensors: Iterable[Any]) -> float:
    total = 0.0
    for tensor in tensors:
        if tensor is not None and (tensor.is_floating_point() or tensor.is_complex()):
            with contextlib.suppress(RuntimeError):  # a tensor without data
                total += float(getattr(tensor, "_local_tensor", tensor).detach().norm())
    return total


class Updates:
    def __init__(
        self, last: int, profiler: Any, append: Callable[[str, str], None], stop: Callable[[], None]
    ) -> None:
        """The run is stopped after update number `last`, unless that is 0."""
        self._last, self._profiler, self._append, self._stop = last, profiler, append, stop
        self._count = 0
        self._gradients: float | None = None
        # Of all that was differentiated since the update before.
        self.loss = 0.0

    def _measure(self, optimizer: Any) -> float:
        if self._count >= _MEASURED_UPDATES and self._count.bit_count() > 1:
            return 0.0
        groups = optimizer.param_groups
        return _sum_of_norms(each.grad for group in groups for each in group["params"])

    def _before(self, optimizer: Any, arguments: Any, options: dict[str, Any]) -> None:
        """A closure makes the gradients within the step."""
        has_closure = any(map(callable, [*arguments[1:], *options.values()]))
        self._gradients = None if has_closure else self._measure(optimizer)
        if self._profiler:
            self._profiler.before_update(optimizer, has_closure)

    def _after(self, optimizer: Any, *_: object) -> None:
        gradients = self._measure(optimizer) if self._gradients is None else self._gradients
        buffers = 0.0
        if self._profiler:
            self._profiler.after_update(optimizer)
            if self._count < _MEASURED_UPDATES:
                buffers = _sum_of_norms(self._profiler.buffers())
        # The host's own time tells nothing of a GPU's, but is steadier on a busy machine.
        on_gpu = sys.modules["torch"].cuda.is_initialized()
        seconds = time.monotonic() if on_gpu else time.process_time()
        self._append("updates", f"{seconds} {self.loss} {gradients} {buffers}")
        self.loss = 0.0
        self._count += 1
        if self._count == self._last:
            self._stop()

    def start(self, torch: Any) -> None:
        hooks = sys.modules[torch.optim.Optimizer.__module__]
        hooks.register_optimizer_step_pre_hook(self._before)
        hooks.register_optimizer_step_post_hook(self._after)
