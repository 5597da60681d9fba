"""Values for what was not computed. They keep a program on its ordinary path and, where they decide
a size, lean toward the larger one. Each is the same in every run."""

from typing import Any

from .pytorch import Tensor, torch

# Which result of each operator holds positions along a dimension of its input.
_POSITIONS = {"argmax": 0, "argmin": 0, "multinomial": 0, "max": 1, "min": 1, "topk": 1, "sort": 1}
_COUNTS = {"sum", "count_nonzero"}

_generator = torch.Generator()
_generator.manual_seed(0)


def generator() -> Any:
    """For random operators, which must not draw on the program's own CPU generator."""
    return _generator


def for_blank(tensor: Tensor) -> Tensor:
    """Masks select everything, and integers are valid indices. Floats are valid probabilities, with
    a logarithm and a reciprocal, and they vary, so that a router spreads its tokens."""
    if tensor.dtype is torch.bool:
        return torch.ones(tensor.shape, dtype=torch.bool)
    if not (tensor.dtype.is_floating_point or tensor.dtype.is_complex):
        return torch.zeros(tensor.shape, dtype=tensor.dtype)
    values = torch.empty(tensor.shape, dtype=torch.float32)
    values.uniform_(0.02, 0.98, generator=torch.Generator().manual_seed(tensor.numel()))
    return values.to(tensor.dtype)


def for_result(name: str, place: int, result: Tensor, source: Tensor, dim: object) -> Tensor | None:
    """For an integer or boolean result of an operator whose input, `source`, was too large."""
    if name in ("all", "any"):
        return torch.full(result.shape, name == "all")
    if name in _COUNTS:
        return torch.full(result.shape, source.numel() // max(result.numel(), 1))
    if _POSITIONS.get(name) == place and source.dim() and source.numel():
        size = source.shape[dim if isinstance(dim, int) else -1]
        # Special tokens, which would end a generation, come first or last in a vocabulary.
        return torch.arange(size // 2, size // 2 + result.numel()).view(result.shape) % size
    return None


def for_number(value: Any) -> Any:
    """For a guess that the program reads. It may divide by a float, or take its logarithm."""
    return 0.5 if isinstance(value, float) and not 0 < abs(value) < 1e30 else value
