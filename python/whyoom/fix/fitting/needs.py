"""The imports and the small functions that a change adds to the top of a file."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whyoom.fix import syntax
from whyoom.fix.source import Edit, Source, Unpatchable


@dataclass(frozen=True)
class Need:
    """An import, or a function in which a tab stands for one level of depth."""

    text: str
    imports: tuple["Need", ...] = ()
    # It has to run before PyTorch is imported.
    is_early: bool = False


TORCH = Need("import torch")
FUNCTOOLS = Need("import functools")
CONTEXTLIB = Need("import contextlib")


def checkpoint_name(source: Source) -> tuple[str, Need]:
    """What to call PyTorch's function by. Many programs have a variable `checkpoint`."""
    bound = {
        node.id for node in syntax.find(source.tree, ast.Name) if isinstance(node.ctx, ast.Store)
    }
    bound |= {node.arg for node in syntax.find(source.tree, ast.arg)}
    bound |= {node.name for node in syntax.find(source.tree, ast.FunctionDef)}
    ours = Need("from torch.utils.checkpoint import checkpoint")
    bound |= {
        alias.asname or alias.name
        for statement in syntax.find(source.tree, ast.stmt)
        if isinstance(statement, ast.Import | ast.ImportFrom)
        and ast.unparse(statement) != ours.text
        for alias in statement.names
    }
    if "checkpoint" in bound:
        return "torch.utils.checkpoint.checkpoint", Need("import torch.utils.checkpoint")
    return "checkpoint", ours


def _imported(statement: ast.stmt) -> Iterator[str]:
    for alias in statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ():
        if not alias.asname and isinstance(statement, ast.ImportFrom):
            yield f"from {statement.module} import {alias.name}"
        elif not alias.asname:
            yield from (f"import {alias.name}", f"import {alias.name.partition('.')[0]}")


def _opening_imports(source: Source) -> list[ast.stmt]:
    """Up to the first definition or loop. Programs set variables and paths between them."""
    found: list[ast.stmt] = []
    for statement in source.tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            found.append(statement)
        elif isinstance(statement, ast.Try | ast.If):
            continue
        elif found and (hasattr(statement, "body") or "torch" in "".join(map(ast.unparse, found))):
            break
    if not found:
        raise Unpatchable
    return found


def _in_order(needs: Sequence[Need]) -> Iterator[Need]:
    for need in needs:
        yield from _in_order(need.imports)
        yield need


def supply(source: Source, needs: Sequence[Need]) -> list[Edit]:
    wanted = list(dict.fromkeys(_in_order(needs)))
    if not wanted:
        return []
    imports = _opening_imports(source)
    first = next((s for s in imports if getattr(s, "module", None) != "__future__"), imports[-1])
    present = {text for statement in imports for text in _imported(statement)}
    missing = [need for need in wanted if need.text not in present]
    early = [line for need in missing if need.is_early for line in need.text.split("\n")]
    later = [need.text for need in missing if not need.is_early]
    standard = sorted(text for text in later if text.startswith("import") and "torch" not in text)
    torch = [text for text in later if text.startswith(("import torch", "from torch"))]
    functions = [text for text in later if text not in standard + torch]
    lines = sorted(torch, reverse=True)
    lines += [line for text in functions for line in ("", "", *text.strip().split("\n"))]
    following = source.lines[imports[-1].end_lineno or 0 :][:2]
    if functions:
        lines += [""] * sum(bool(line.strip()) for line in following)
    edits = [source.before(first, *standard, *early)] if standard or early else []
    return [*edits, source.after(imports[-1], *lines)] if lines else edits
