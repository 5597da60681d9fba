"""What the profiler notes of a value or a module. fix/fitting/profile.py reads it."""

import itertools
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

_DEEPEST = 4
_MOST_ITEMS = 2000
_SWITCHES = (
    "gradient_checkpointing_enable",
    "enable_gradient_checkpointing",
    "set_grad_checkpointing",
    "get_output_embeddings",
)
_SETTINGS = ("ignore_index", "reduction", "label_smoothing", "p", "dropout")


def size_of(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def _items(value: Any) -> list[Any]:
    """Of the built-in containers alone, and of Transformers' batch: reading them runs no code
    of the program's."""
    if isinstance(value, dict):
        return list(itertools.islice(dict.values(value), _MOST_ITEMS))
    if isinstance(value, Mapping) and isinstance(getattr(value, "data", None), dict):
        return _items(vars(value)["data"])
    return list(value[:_MOST_ITEMS]) if isinstance(value, list | tuple) else []


def tensors_in(value: Any, depth: int = _DEEPEST) -> Iterator[Any]:
    if isinstance(value, sys.modules["torch"].Tensor):
        yield value
    elif depth:
        for item in _items(value):
            yield from tensors_in(item, depth - 1)


class Modules:
    """Numbers the program's modules, without keeping them alive."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self._numbers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def number(self, module: Any) -> int:
        if module not in self._numbers:
            self._numbers[module] = len(self.records)
            code = getattr(type(module).forward, "__code__", None)
            self.records.append(
                {
                    "classes": [kind.__name__ for kind in type(module).__mro__],
                    "forward": code and [code.co_filename, code.co_firstlineno],
                    "switches": [name for name in _SWITCHES if hasattr(type(module), name)],
                    "settings": {
                        name: value
                        for name in _SETTINGS
                        if isinstance(value := vars(module).get(name), int | float | str)
                    },
                    "has_buffers": any(each is not None for each in module._buffers.values()),
                    "children": {},
                    "trained": 0,
                    "idle": 0,
                }
            )
        return self._numbers[module]

    def alive(self) -> list[Any]:
        return list(self._numbers)

    def survey(self, trained: set[int] | None) -> None:
        """Notes children, and the bytes of each module's own parameters that are `trained`, by
        their ids, or that get a gradient without being so."""
        for module in dict.fromkeys(inner for outer in self.alive() for inner in outer.modules()):
            record = self.records[self.number(module)]
            record["children"] = {
                name: self.number(child)
                for name, child in module._modules.items()
                if child is not None
            }
            if trained is not None:
                own = [each for each in module.parameters(recurse=False) if each.requires_grad]
                read = sum(size_of(each) for each in own if id(each) in trained)
                unread = [each for each in own if id(each) not in trained and each.grad is not None]
                record["trained"] = max(record["trained"], read)
                record["idle"] = sum(map(size_of, unread))


def _of_tensor(tensor: Any) -> dict[str, Any]:
    return {
        "kind": "tensor",
        "bytes": size_of(tensor),
        "shape": list(tensor.shape),
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "is_parameter": tensor.requires_grad and tensor.is_leaf,
    }


def describe(value: Any, modules: Modules) -> dict[str, Any] | None:
    """None for what holds no tensor."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        return _of_tensor(value)
    if isinstance(value, torch.nn.Module):
        weights = [
            each for own in value.parameters() for each in (own, own.grad) if each is not None
        ]
        size = sum(map(size_of, weights))
        return {"kind": "module", "bytes": size, "module": modules.number(value)}
    if isinstance(value, torch.optim.Optimizer):
        size = sum(map(size_of, tensors_in(getattr(value, "state", None))))
        options = sorted(getattr(value, "defaults", ()))
        return {
            "kind": "optimizer",
            "bytes": size,
            "type": type(value).__name__,
            "options": options,
        }
    if not (tensors := list(tensors_in(value))):
        return None
    return {
        "kind": "mapping" if isinstance(value, Mapping) else "sequence",
        "bytes": sum(map(size_of, tensors)),
        "shapes": [
            list(item.shape) if isinstance(item, torch.Tensor) else None
            for item in _items(value)[:32]
        ],
    }
