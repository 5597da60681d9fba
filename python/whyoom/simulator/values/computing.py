"""Repeats an operator on the CPU, and stores its results on the simulated GPU."""

from typing import Any

from . import contents, notes, stand_ins
from .contents import Knowledge
from .operators import Call
from .pytorch import CPU, Tensor, torch

# Floats that would only be guesses are worth less work than those that will be known.
MAX_GUESSED_FLOATS = 1 << 12


class Computation:
    """Made before the GPU's kernel runs, since that may overwrite the inputs."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.inputs = call.inputs()
        self.levels: list[Knowledge] = []
        self.host_call: Call | None = None
        self.is_possible = all(map(contents.is_small, self.inputs)) and not is_capturing()
        if call.operator.is_random:
            self.is_possible &= "generator" in call.operator.places
        if self.is_possible:
            self.levels = [contents.knowledge(t) for t in self.inputs if t.is_cuda]
        self.is_known = (
            self.is_possible
            and not call.operator.is_random
            and all(level is Knowledge.KNOWN for level in self.levels)
            # There Triton's kernels, which we do not see, go on to write into the results.
            and not notes.is_generated(notes.caller())
        )
        written = call.outputs(None)
        if written and self._is_worth(written):
            self.host_call = self._on_host()

    def results(self) -> list[Tensor] | None:
        """The outputs, on the CPU. None if it has no such kernel, or rejects the stand-ins."""
        call = self.host_call or self._on_host()
        for name in call.operator.outs:
            call[name] = _map_tensors(self.call[name], _empty_on_host)
        try:
            return call.outputs(call.operator.overload(*call.args, **call.kwargs))
        except Exception:
            return None

    def finish(self, result: object) -> None:
        """Gives every output its values, or makes it blank."""
        outputs = self.call.outputs(result)
        results = self.results() if self._is_worth(outputs) else None
        if results is not None and len(results) == len(outputs):
            for output, values in zip(outputs, results, strict=True):
                self.store(output, values)
            if not self.is_known and self.call.operator.status_place is not None:
                contents.forget(outputs[self.call.operator.status_place])
            return
        for place, output in enumerate(outputs):
            self._stand_in(place, output)

    def store(self, output: Tensor, values: Tensor) -> None:
        if not output.is_cuda:
            return
        if output.shape != values.shape or not contents.is_small(output):
            contents.forget(output)
        elif self.is_known:
            contents.write(output, values, Knowledge.KNOWN)
        else:
            if values.dtype.is_floating_point:
                values = values.nan_to_num(0.5, float("inf"), float("-inf"))
            contents.write(output, values, Knowledge.GUESSED)

    def _is_worth(self, outputs: list[Tensor]) -> bool:
        if not (self.is_possible and outputs and all(map(contents.is_small, outputs))):
            return False
        if self.is_known or not all(map(contents.is_inexact, outputs)):
            return True
        largest = max(output.numel() for output in outputs)
        if Knowledge.BLANK not in self.levels:
            return bool(largest <= MAX_GUESSED_FLOATS)
        # A stand-in is as good as what comes of stand-ins alone, and for a loss it is safer.
        return 1 < largest <= MAX_GUESSED_FLOATS and max(self.levels) > Knowledge.BLANK

    def _on_host(self) -> Call:
        operator = self.call.operator
        call = self.call.copy()
        for name in operator.tensor_arguments:
            if name in operator.outs or call[name] is None:
                continue
            if name in operator.unread:
                call[name] = _map_tensors(call[name], _empty_on_host)
            else:
                call[name] = _map_tensors(call[name], _copy if operator.written else contents.read)
        if call["device"] is not None:
            call["device"] = CPU
        if "generator" in operator.places:
            call["generator"] = stand_ins.generator()
        return call

    def _stand_in(self, place: int, output: Tensor) -> None:
        values = None
        if self.inputs and not contents.is_inexact(output) and contents.is_small(output):
            name, dim = self.call.operator.name, self.call["dim"]
            values = stand_ins.for_result(name, place, output, self.inputs[0], dim)
        if values is not None and output.is_cuda:
            contents.write(output, values, Knowledge.GUESSED)
        else:
            contents.forget(output)


def is_capturing() -> bool:
    """A CUDA graph's kernels run at each replay, on inputs that we never see."""
    return bool(torch._C._cuda_isCurrentStreamCapturing())


def _map_tensors(value: Any, change: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_map_tensors(item, change) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value


def _copy(tensor: Tensor) -> Tensor:
    return contents.read(tensor).clone()


def _empty_on_host(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype)
