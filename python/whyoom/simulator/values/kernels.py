"""What runs in place of each CUDA kernel. PyTorch's own kernel always runs too, and makes every
allocation, except that of a result whose shape comes from values."""

import math
from collections.abc import Callable
from typing import Any

from . import contents, notes, reads
from .computing import Computation, is_capturing
from .contents import Knowledge
from .operators import Call, Operator
from .pytorch import Tensor, bare_kernels, tensors_in, torch

Original = Callable[[], Any]
Kernel = Callable[[Call, Original], Any]


def kernel_for(operator: Operator) -> Kernel:
    return _SPECIAL.get(operator.name, _compute)


def _compute(call: Call, original: Original) -> Any:
    with bare_kernels():
        computation = Computation(call)
    result = original()
    with bare_kernels():
        computation.finish(result)
    return result


def _sample(call: Call, original: Original) -> Any:
    """Older releases check the probabilities by counting, which is not a size."""
    with notes.silence():
        return _compute(call, original)


def _copy(call: Call, original: Original) -> Any:
    target, source = call["self"], call["src"]
    with bare_kernels():
        small = contents.is_small(target) and contents.is_small(source) and not is_capturing()
        level = contents.knowledge(source) if small else Knowledge.BLANK
        wanted = small and not source.is_meta and (level > Knowledge.BLANK or target.is_cpu)
        values = contents.read(source).clone() if wanted else None
    result = original()
    with bare_kernels():
        if target.is_cpu and values is not None:
            target.copy_(values)
        elif target.is_cuda and values is not None:
            contents.write(target, values, level)
        elif small or not _is_copy_of_bytes(target, source):
            contents.forget(target)
    if target.is_cpu and level is not Knowledge.KNOWN:
        reads.copied_to_host()
    return result


def _is_copy_of_bytes(target: Tensor, source: Tensor) -> bool:
    """Such a copy needs no kernel, and the simulator's library has made it as far as it can."""
    return (
        (target.dtype, target.shape) == (source.dtype, source.shape)
        and all(t.is_contiguous() and not (t.is_conj() or t.is_neg()) for t in (target, source))
        and not is_capturing()
    )


def _item(call: Call, original: Original) -> Any:
    value, tensor = original(), call["self"]
    with bare_kernels():
        if contents.is_small(tensor):
            value = contents.read(tensor).item()
        is_known = contents.knowledge(tensor) is Knowledge.KNOWN
    return value if is_known else reads.read_number(value)


def _equal(call: Call, original: Original) -> bool:
    with notes.silence():
        original()
    if call["self"].shape != call["other"].shape:
        return False
    first, second = call.inputs()
    if first.data_ptr() == second.data_ptr() and first.stride() == second.stride():
        return True
    with bare_kernels():
        computation = Computation(call)
        equal = computation.is_possible and torch.equal(contents.read(first), contents.read(second))
    return bool(equal if computation.is_known else reads.read_number(equal))


def _shaped_by_values(call: Call, original: Original) -> Any:
    """PyTorch's kernel reads a count of zero, so its results serve only for their types."""
    with notes.silence():
        result = original()
    with bare_kernels():
        computation = Computation(call)
        values = computation.results() if computation.is_possible else None
    if values is None or not computation.is_known:
        notes.note(f"the size of the result of {call.operator.name.strip('_2')}")
    outputs = call.outputs(result)
    shapes = [v.shape for v in values] if values else _largest_shapes(call, outputs)
    with bare_kernels():
        for place, (output, shape) in enumerate(zip(outputs, shapes, strict=True)):
            if output.shape != shape:
                _replace_memory(output, shape)
            if values:
                computation.store(output, values[place])
            else:
                contents.forget(output)
    return result


def _replace_memory(tensor: Tensor, shape: Any) -> None:
    tensor.set_()
    tensor.resize_(shape)


def _largest_shapes(call: Call, outputs: list[Tensor]) -> list[Any]:
    """Where the input is too large to look at: every element is taken to count."""
    source = call.inputs()[0]
    name = call.operator.name
    if name == "nonzero":
        return [(source.numel(), source.dim())]
    if name == "nms":
        return [source.shape[:1]]
    if "unique" not in name:
        return [output.shape for output in outputs]
    dim = call["dim"]
    distinct = (source.numel(),) if dim is None else source.shape
    counts = (distinct[dim or 0] if call["return_counts"] else 0,)
    return [distinct, outputs[1].shape, counts][: len(outputs)]


def _compare(call: Call, original: Original) -> Any:
    """The run is taken to be healthy, so that no unknown float is NaN or infinite. PyTorch builds
    `isnan`, `isinf` and `isfinite` from comparisons of a tensor with itself and with infinity."""
    result = _compute(call, original)
    tensor, other, name = call["self"], call["other"], call.operator.name
    if name == "isnan" or other is tensor:
        _assume(result, name == "eq")
    elif isinstance(other, float) and other == math.inf:
        _assume(result, name == "ne")
    return result


def _validate(call: Call, original: Original) -> Any:
    """For the two operators with which PyTorch checks its arguments."""
    result = original()
    _assume(result, call.operator.name == "_is_all_true")
    return result


def _assume(result: Tensor, answer: bool) -> None:
    with bare_kernels():
        if contents.is_small(result) and contents.knowledge(result) is not Knowledge.KNOWN:
            contents.write(result, torch.tensor(answer), Knowledge.KNOWN)


def _unscale(call: Call, original: Original) -> None:
    """GradScaler's `found_inf` stays as it is: no step is skipped."""
    original()
    with bare_kernels():
        for gradient in tensors_in(call["self"]):
            contents.forget(gradient)


def _update_scale(call: Call, original: Original) -> Any:
    """Older releases have no CPU kernel for this, and the scale then stays as it is."""
    if torch._C._dispatch_has_kernel_for_dispatch_key("aten::_amp_update_scale_", "CPU"):
        return _compute(call, original)
    return original()


_SPECIAL: dict[str, Kernel] = {
    "copy_": _copy,
    "_local_scalar_dense": _item,
    "equal": _equal,
    "multinomial": _sample,
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "_amp_update_scale_": _update_scale,
    **dict.fromkeys(["eq", "ne", "isnan"], _compare),
    **dict.fromkeys(["_is_all_true", "_is_any_true"], _validate),
    **dict.fromkeys(["nonzero", "bincount", "nms"], _shaped_by_values),
    **dict.fromkeys(["_unique", "_unique2", "unique_dim"], _shaped_by_values),
    **dict.fromkeys(["unique_consecutive", "unique_dim_consecutive"], _shaped_by_values),
}
