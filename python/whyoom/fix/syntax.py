"""Questions about a file's syntax tree."""

import ast
import itertools
import re
from collections.abc import Iterator
from typing import TypeVar

from whyoom.fix.source import Source, Unpatchable

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = Function | ast.Module
Loop = ast.For | ast.While
_Kind = TypeVar("_Kind", bound=ast.AST)


def find(root: ast.AST, kind: type[_Kind]) -> list[_Kind]:
    """In the order of the text."""
    found = [node for node in ast.walk(root) if isinstance(node, kind)]
    return sorted(found, key=lambda n: (getattr(n, "lineno", 0), getattr(n, "col_offset", 0)))


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c`, `a.b.c[0]` and `a.b.c()`."""
    if isinstance(node, ast.Call):
        return last_name(node.func)
    if isinstance(node, ast.Subscript):
        return last_name(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def calls(root: ast.AST, pattern: str) -> list[ast.Call]:
    """Calls of the functions and methods whose last name matches."""
    return [call for call in find(root, ast.Call) if re.fullmatch(pattern, last_name(call))]


def receiver(call: ast.Call) -> ast.expr:
    if not isinstance(call.func, ast.Attribute):
        raise Unpatchable
    return call.func.value


def uses(root: ast.AST, text: str) -> list[ast.expr]:
    """The places where a variable, attribute or item is spelled like `text`."""
    return [
        node
        for node in find(root, ast.expr)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and ast.unparse(node) == text
    ]


def ancestors(source: Source, node: ast.AST) -> Iterator[ast.AST]:
    while node in source.parents:
        node = source.parents[node]
        yield node


def scope_of(source: Source, node: ast.AST) -> Scope:
    return next(outer for outer in ancestors(source, node) if isinstance(outer, Scope))


def statement_of(source: Source, node: ast.AST) -> ast.stmt:
    outward = itertools.chain([node], ancestors(source, node))
    return next(outer for outer in outward if isinstance(outer, ast.stmt))


def statement_at(source: Source, line: int) -> ast.stmt:
    """The innermost one."""
    around = [s for s in find(source.tree, ast.stmt) if s.lineno <= line <= (s.end_lineno or 0)]
    if not around:
        raise Unpatchable
    return around[-1]


def _block_of(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    for _, block in ast.iter_fields(source.parents[statement]):
        if isinstance(block, list) and statement in block:
            return block
    return [statement]


def following(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """The rest of the statement's block."""
    block = _block_of(source, statement)
    return block[block.index(statement) + 1 :]


def preceding(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    block = _block_of(source, statement)
    return block[: block.index(statement)]


def functions_named(source: Source, name: str) -> list[ast.FunctionDef]:
    return [function for function in find(source.tree, ast.FunctionDef) if function.name == name]


def targets(statement: ast.AST) -> list[ast.expr]:
    """What an assignment or a `for` stores to, with tuples taken apart."""
    if isinstance(statement, ast.Assign):
        stored = list(statement.targets)
    elif isinstance(statement, ast.AugAssign | ast.AnnAssign | ast.For | ast.comprehension):
        stored = [statement.target]
    else:
        return []
    while any(isinstance(target, ast.Tuple | ast.List) for target in stored):
        stored = [part for target in stored for part in getattr(target, "elts", [target])]
    return stored


def assignments(root: ast.AST, text: str) -> list[ast.Assign]:
    return [s for s in find(root, ast.Assign) if text in map(ast.unparse, targets(s))]


def carried(root: ast.AST) -> list[str]:
    """State that goes into a call and is replaced by what comes out: `y, h = rnn(x, h)`."""
    names = [
        ast.unparse(target)
        for statement in find(root, ast.Assign)
        if isinstance(statement.value, ast.Call)
        and last_name(statement.value) not in ("cat", "concat", "stack", "add", "to", "cuda")
        for target in targets(statement)
        if any(
            uses(argument, ast.unparse(target))
            for argument in [*statement.value.args, *statement.value.keywords]
        )
    ]
    return list(dict.fromkeys(names))


def fresh_name(source: Source, wanted: str) -> str:
    taken = {node.id for node in find(source.tree, ast.Name)}
    taken |= {node.arg for node in find(source.tree, ast.arg)}
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)
