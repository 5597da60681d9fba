"""The numbers that `item()` gives for unknown values. They behave as `int` and `float` do, stay
unknown through arithmetic, and note a comparison however far they have travelled."""

import math
from collections.abc import Callable
from typing import Any

from . import branches, notes, reads
from .pytorch import torch, uncompiled
from .uses import Use, is_passing_sizes

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_UNARY = ("neg", "pos", "abs", "round", "floor", "ceil", "trunc")
_TESTS = ("lt", "le", "gt", "ge", "eq", "ne", "bool")


class _PassesForBase(type):
    """Serializers such as PyYAML look a value's exact type up in a table."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__base__

    def __hash__(cls) -> int:
        return hash(cls.__base__)


def wrap_item() -> None:
    original = torch.Tensor.item

    def item(self: Any) -> Any:
        before = reads.this_thread.unknown_reads
        value = original(self)
        return value if reads.this_thread.unknown_reads == before else _unknown(value)

    wrapper = uncompiled(item)
    wrapper.__name__, wrapper.__doc__ = original.__name__, original.__doc__
    torch.Tensor.item = wrapper
    # A checkpoint that holds such a number names its type, which `torch.load` must then accept.
    if hasattr(torch.serialization, "add_safe_globals"):
        torch.serialization.add_safe_globals([int, float])


def _unknown(value: Any) -> Any:
    kind = _KINDS.get(type(value))
    return kind(value) if kind else value


def _arithmetic(base: type, name: str) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        # An int leaves arithmetic with a float to the float, which would give a plain number.
        if base is int and others and isinstance(others[0], float):
            return _unknown(getattr(float, name)(float(self), *others))
        return _unknown(getattr(base, name)(self, *others))

    return uncompiled(method)


def _test(base: type, name: str) -> Callable[..., Any]:
    def method(self: Any, *others: Any) -> Any:
        other_is_float = bool(others) and isinstance(others[0], float)
        plain = float(self) if other_is_float else self
        answer = getattr(float if other_is_float else base, name)(plain, *others)
        frame = notes.caller()
        if answer is NotImplemented or frame is None:
            return answer
        if others and (others[0] is self or (other_is_float and math.isinf(others[0]))):
            return answer
        # Libraries compare the numbers that they log, to format them.
        is_test = branches.is_comparing(frame) if others else branches.test_at(frame)
        return reads.decide(frame, answer) if is_test and notes.is_users(frame) else answer

    return uncompiled(method)


def _class_of_int(_: int) -> type:
    """PyTorch's argument parser asks an integer for its class: the only sign of its use."""
    frame = notes.caller()
    if frame is not None and is_passing_sizes(frame):
        notes.note(Use.SIZE.value)
    return int


def _subclass(base: type) -> type:
    members: dict[str, Any] = {
        "__slots__": (),
        "__module__": "builtins",
        "__hash__": base.__hash__,
        "__reduce_ex__": lambda self, _: (base, (base(self),)),
    }
    for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_UNARY):
        members[f"__{name}__"] = _arithmetic(base, f"__{name}__")
    for name in _TESTS:
        members[f"__{name}__"] = _test(base, f"__{name}__")
    if base is int:
        members["__class__"] = property(uncompiled(_class_of_int))
    return _PassesForBase(base.__name__, (base,), members)


_KINDS: dict[type, type] = {int: _subclass(int), float: _subclass(float)}
