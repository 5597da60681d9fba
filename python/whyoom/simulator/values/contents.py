"""Reads and writes what a tensor on the simulated GPU holds, and how well that is known.

Both are kept by address, in the simulator's library. Asking a tensor for its storage would give the
storage a second owner, and autograd would then add gradients out of place and change the peak.
"""

import ctypes
from enum import IntEnum

from . import stand_ins
from .pytorch import Tensor, torch

MAX_FLOATS = 1 << 16
MAX_INTEGERS = 1 << 20

# The CPU lacks even the simplest kernels for the other types, such as 8-bit floats.
_FLOATS = (torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble)
_INTEGERS = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_LIMITS = dict.fromkeys(_FLOATS, MAX_FLOATS) | dict.fromkeys(_INTEGERS, MAX_INTEGERS)


class Knowledge(IntEnum):
    """Of one byte. The numbers are those of the library's `known.h`."""

    BLANK = 0
    GUESSED = 1
    KNOWN = 2


_library = ctypes.PyDLL(None)
_contents = _library.whyoom_sim_contents
_knowledge = _library.whyoom_sim_knowledge
_least_known = _library.whyoom_sim_least_known
_forget = _library.whyoom_sim_forget
_contents.argtypes = _knowledge.argtypes = [ctypes.c_void_p]
_contents.restype = _knowledge.restype = ctypes.c_void_p
_least_known.argtypes = _forget.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_forget.restype = None
_Memory = ctypes.c_char * (1 << 46)


def is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.dtype.is_floating_point or tensor.dtype.is_complex)


def is_small(tensor: Tensor) -> bool:
    """Whether its values are worth keeping, and lie in its memory as they read."""
    return (
        tensor.numel() <= _LIMITS.get(tensor.dtype, -1)
        and _is_strided(tensor)
        and not (tensor.is_conj() or tensor.is_neg())
    )


def knowledge(tensor: Tensor) -> Knowledge:
    """That of the least known element of a small tensor."""
    if not tensor.is_cuda or not tensor.numel():
        return Knowledge.KNOWN
    if tensor.is_contiguous():
        size = tensor.numel() * tensor.element_size()
        return Knowledge(_least_known(_knowledge(tensor.data_ptr()), size))
    return Knowledge(int(_marks(tensor).min()))


def read(tensor: Tensor) -> Tensor:
    """A small tensor on the CPU, with stand-ins where it is blank. It may share its memory."""
    if not tensor.is_cuda:
        return tensor
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    values = _values(tensor)
    if knowledge(tensor) > Knowledge.BLANK:
        return values
    blank = _marks(tensor)[..., 0] == Knowledge.BLANK.value
    return torch.where(blank, stand_ins.for_blank(tensor), values)


def write(tensor: Tensor, values: Tensor, how_well: Knowledge) -> None:
    if not tensor.numel():
        return
    _values(tensor).copy_(values)
    if tensor.is_contiguous():
        size = tensor.numel() * tensor.element_size()
        ctypes.memset(_knowledge(tensor.data_ptr()), how_well, size)
    else:
        _marks(tensor).fill_(how_well.value)


def forget(tensor: Tensor) -> None:
    """Makes any tensor blank. A large one takes with it whatever lies between its elements."""
    if not (tensor.is_cuda and _is_strided(tensor) and tensor.numel()):
        return
    if tensor.is_contiguous() or tensor.numel() > MAX_FLOATS:
        _forget(tensor.data_ptr(), _span(tensor) * tensor.element_size())
    elif _marks(tensor).any():
        _marks(tensor).zero_()


def _is_strided(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def _span(tensor: Tensor) -> int:
    """Elements from the first to the last."""
    if tensor.is_contiguous():
        return int(tensor.numel())
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum(int((size - 1) * stride) for size, stride in steps)


def _values(tensor: Tensor) -> Tensor:
    memory = _Memory.from_address(_contents(tensor.data_ptr()))
    flat = torch.frombuffer(memory, dtype=tensor.dtype, count=_span(tensor))
    return flat.as_strided(tensor.shape, tensor.stride())


def _marks(tensor: Tensor) -> Tensor:
    """The knowledge of each element's bytes, along an added last dimension."""
    width = tensor.element_size()
    memory = _Memory.from_address(_knowledge(tensor.data_ptr()))
    flat = torch.frombuffer(memory, dtype=torch.uint8, count=_span(tensor) * width)
    strides = [stride * width for stride in tensor.stride()]
    return flat.as_strided([*tensor.shape, width], [*strides, 1])
