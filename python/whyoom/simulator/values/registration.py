"""Puts our kernels into PyTorch's dispatcher, so that they see every thread and calls from C++.

A dispatch mode would be simpler, but it misses the operators that kernels call, stops
`torch.compile`, and makes autograd add gradients out of place.
"""

import warnings
from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import Any

from .kernels import kernel_for
from .operators import Call, Operator
from .pytorch import key_set, tensors_in, torch, uncompiled

# These have no CUDA kernel of their own, but one that serves every device.
_GENERIC = {"aten::copy_", "aten::_is_all_true", "aten::_is_any_true"}
# These change no value.
_UNCHANGING = ("empty", "resize", "set_", "record_stream", "is_", "_efficientzero", "_assert")
# These are handed a wrapped number on the GPU, which PyTorch refuses to pass to Python.
_UNREACHABLE = {"aten::pow.Tensor_Tensor_out", "aten::isin.Tensor_Tensor_out"}

_Key = torch._C.DispatchKey
_GENERIC_KEYS = (
    _Key.CompositeExplicitAutogradNonFunctional,
    _Key.CompositeExplicitAutograd,
    _Key.CompositeImplicitAutograd,
)
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
_libraries: list[Any] = []
_seen: set[str] = set()
_loaded_extensions: set[str] = set()


def wrap_kernels() -> None:
    """Wraps the operators that have been defined since the last call."""
    _loaded_extensions.update(torch.ops.loaded_libraries)
    names = sorted(set(torch._C._dispatch_get_all_op_names()) - _seen)
    _seen.update(names)
    wrap = _wrap_at_cuda if hasattr(torch.library, "get_kernel") else _wrap_above_cuda
    libraries: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in filter(_is_wanted, names):
            namespace, _, rest = name.partition("::")
            packet, _, variant = rest.partition(".")
            overloads = getattr(getattr(torch.ops, namespace), packet)
            operator = Operator(getattr(overloads, variant or "default"))
            if operator.returns_alias and not operator.written:
                continue
            if namespace not in libraries:
                libraries[namespace] = torch.library.Library(namespace, "IMPL")
                _libraries.append(libraries[namespace])
            wrap(libraries[namespace], rest, operator)


def _is_wanted(name: str) -> bool:
    namespace, _, rest = name.partition("::")
    if name in _GENERIC:
        return True
    if not _has_kernel(name, "CUDA") or name in _UNREACHABLE:
        return False
    if namespace == "aten":
        return not rest.startswith(_UNCHANGING)
    return namespace == "torchvision"


def _run(call: Call, original: Callable[[Call], Any]) -> Any:
    if len(torch.ops.loaded_libraries) > len(_loaded_extensions):
        wrap_kernels()
    with torch._C.DisableTorchFunction():
        call.restore_wrapped_numbers()
        return kernel_for(call.operator)(call, lambda: original(call))


def _wrap_at_cuda(library: Any, name: str, operator: Operator) -> None:
    kernel = torch.library.get_kernel(operator.overload, "CUDA")

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = Call(operator, args, kwargs)
        return _run(call, lambda call: kernel.call_boxed(keys, *call.args, **call.kwargs))

    # Unlike `library.impl`, this leaves the program free to override the kernel in its turn.
    library.m.impl(name, "CUDA", uncompiled(run), True)


def _wrap_above_cuda(library: Any, name: str, operator: Operator) -> None:
    """Before PyTorch 2.9 a kernel that is replaced cannot be called. The key just above the
    devices' own is free for all but factories, at the price of seeing CPU tensors too."""
    if _has_kernel(f"{library.ns}::{name}", "BackendSelect"):
        return
    overload = operator.overload
    takes_numbers = torch._C._should_allow_numbers_as_tensors(operator.name)
    cpu = key_set("CPU")
    below = torch._C._dispatch_keyset_full_after(_Key.BackendSelect) - key_set("PythonDispatcher")

    @cache
    def registered_key(key: Any) -> Any:
        for candidate in (key, *_GENERIC_KEYS):
            if _has_kernel(overload.name(), candidate):
                return candidate
        # Calling a kernel that is missing would crash the process.
        raise NotImplementedError(f"{overload.name()} has no kernel for the {key.name} backend")

    def run(*args: Any, **kwargs: Any) -> Any:
        call = Call(operator, args, kwargs)
        sets = map(torch._C._dispatch_keys, tensors_in([*args, *kwargs.values()]))
        # Fake tensors pass for CUDA ones, and reach their meta kernels by the thread's own keys.
        keys = reduce(or_, sets, cpu | torch._C._dispatch_tls_local_include_set())
        key = (keys & below).highestPriorityTypeId()

        def original(call: Call) -> Any:
            return overload._op_dk(registered_key(key), *call.args, **call.kwargs)

        if key == _Key.CUDA:
            return _run(call, original)
        with torch._C.DisableTorchFunction():
            if not takes_numbers:
                call.restore_wrapped_numbers()
            return original(call)

    library.m.impl(name, "BackendSelect", uncompiled(run))
