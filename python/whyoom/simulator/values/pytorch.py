"""The program's own PyTorch, and the states in which we may use it unseen."""

import sys
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any, TypeAlias, TypeVar

torch: Any = sys.modules["torch"]
Tensor: TypeAlias = Any
CPU = torch.device("cpu")

_Function = TypeVar("_Function", bound=Callable[..., Any])
_frames = torch._C._dynamo.eval_frame


def key_set(*names: str) -> Any:
    keys = (getattr(torch._C.DispatchKey, name) for name in names)
    return reduce(or_, map(torch._C.DispatchKeySet, keys))


_INCLUDED = key_set("BackendSelect")
_EXCLUDED = key_set("AutocastCPU", "AutogradFunctionality", "ADInplaceOrView")


def bare_kernels() -> Any:
    """A context in which operators go straight to their kernels: past autograd, autocast, and the
    program's dispatch modes and transforms."""
    return torch._C._ForceDispatchKeyGuard(_INCLUDED, _EXCLUDED)


def uncompiled(function: _Function) -> _Function:
    """Keeps `torch.compile` out of a function and of all that it calls. It would otherwise take up
    our frames wherever a compiled function falls back on eager mode."""

    def call(*args: Any, **kwargs: Any) -> Any:
        compiler = _frames.set_eval_frame(None)
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            # PyTorch's errors, running out of memory among them, show only the program's frames.
            error.__traceback__ = None
            raise
        finally:
            _frames.set_eval_frame(compiler)

    if hasattr(_frames, "set_code_exec_strategy"):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(call.__code__, _frames._FrameExecStrategy(skip, skip))
    else:
        _frames.skip_code(call.__code__)
    return call  # type: ignore[return-value]


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []
