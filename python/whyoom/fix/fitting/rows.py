"""The inputs of some code that share a dimension, and the text that takes them in parts."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from whyoom.fix import syntax
from whyoom.fix.fitting import editing, liveness
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import Need
from whyoom.fix.source import Source

_SPLIT_BATCH = Need('''
def split_batch(batch, parts):
\t"""Dictionaries that each have some of the rows of every tensor."""
\tchunks = {name: tensor.chunk(parts) for name, tensor in batch.items()}
\treturn [dict(zip(chunks, tensors)) for tensors in zip(*chunks.values())]
''')


@dataclass(frozen=True)
class Input:
    """A tensor, or a dictionary of them, with all the places where it is used."""

    nodes: tuple[ast.expr, ...]
    dimension: int
    is_mapping: bool
    # What a part of it is called.
    name: str


def _dimension(
    evidence: Evidence, source: Source, node: ast.expr, size: int, wanted: int
) -> int | None:
    value = evidence.site(source, node).value
    if not value or value.is_parameter:
        return None
    if value.kind == "mapping":
        return (
            0 if not wanted and all(shape and shape[0] == size for shape in value.shapes) else None
        )
    if value.shape[wanted : wanted + 1] == [size]:
        return wanted
    return value.shape.index(size) if size in value.shape else None


def _uses(
    evidence: Evidence,
    source: Source,
    node: ast.AST,
    inner: set[str],
    size: int,
    wanted: int,
    whole: Sequence[ast.expr],
) -> Iterator[tuple[ast.expr, int]]:
    if node in whole and isinstance(node, ast.expr):
        if (dimension := _dimension(evidence, source, node, size, wanted)) is not None:
            yield node, dimension
        return
    is_operand = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
    if (
        is_operand
        and isinstance(node, ast.expr)
        and not any(liveness.reads(node, n) for n in inner)
    ):
        dimension = _dimension(evidence, source, node, size, wanted)
        # `x[:, 1:]` is left as it is, and `x` is split, if that has the same rows.
        base = getattr(node, "value", None)
        is_view = base and evidence.tensor(source, base) and dimension == 0
        if is_view and base and _dimension(evidence, source, base, size, wanted) == 0:
            dimension = None
        if dimension is not None and not syntax.find(node, ast.Call):
            yield node, dimension
            return
    for child in ast.iter_child_nodes(node):
        yield from _uses(evidence, source, child, inner, size, wanted, whole)


def inputs_of(
    evidence: Evidence,
    source: Source,
    code: Sequence[ast.AST],
    size: int,
    wanted: int = 0,
    whole: Sequence[ast.expr] = (),
) -> list[Input]:
    """Those that have `size` elements in some dimension, and best in the `wanted` one. The
    `whole` expressions are computed first, and their results are split."""
    inner: set[str] = set()
    uses: dict[tuple[str, int], list[ast.expr]] = {}
    for outer in code:
        for piece in [*outer.items, *outer.body] if isinstance(outer, ast.With) else [outer]:
            for node, dimension in _uses(evidence, source, piece, inner, size, wanted, whole):
                uses.setdefault((ast.unparse(node), dimension), []).append(node)
            inner |= liveness.stored_names(piece)
    found: list[Input] = []
    for (_, dimension), nodes in uses.items():
        name = editing.part_name(source, nodes[0], [each.name for each in found])
        found.append(Input(tuple(nodes), dimension, not evidence.tensor(source, nodes[0]), name))
    return found


def replacements(inputs: Iterable[Input]) -> dict[ast.expr, str]:
    return {node: each.name for each in inputs for node in each.nodes}


def loop_over(source: Source, inputs: Sequence[Input], parts: int) -> tuple[str, list[Need]]:
    """`for x_part, y_part in zip(x.chunk(4), y.chunk(4))`, and what that needs."""
    chunks = []
    for each in inputs:
        whole, along = source.of(each.nodes[0]), f", dim={each.dimension}" * bool(each.dimension)
        chunks.append(
            f"split_batch({whole}, {parts})"
            if each.is_mapping
            else f"{whole}.chunk({parts}{along})"
        )
    names = ", ".join(each.name for each in inputs)
    iterable = chunks[0] if len(chunks) == 1 else f"zip({', '.join(chunks)})"
    return f"for {names} in {iterable}", [_SPLIT_BATCH] * any(each.is_mapping for each in inputs)
