"""Whether a variable may still be read after a statement. In doubt, it may."""

import ast
from collections.abc import Sequence

from whyoom.fix import syntax
from whyoom.fix.source import Source

_NESTED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def reads(node: ast.AST, name: str) -> bool:
    """`del` and `+=` need the variable too."""
    return any(
        (isinstance(inner, ast.Name) and inner.id == name and not isinstance(inner.ctx, ast.Store))
        or (isinstance(inner, ast.AugAssign) and ast.unparse(inner.target) == name)
        for inner in ast.walk(node)
    )


def stored_names(node: ast.AST) -> set[str]:
    return {name.id for name in syntax.find(node, ast.Name) if isinstance(name.ctx, ast.Store)}


def _is_own(function: ast.AST, name: str) -> bool:
    declared = [s for s in ast.walk(function) if isinstance(s, ast.Global | ast.Nonlocal)]
    if any(name in statement.names for statement in declared):
        return False
    return name in stored_names(function) | {each.arg for each in syntax.find(function, ast.arg)}


def _is_shared(node: ast.AST, name: str) -> bool:
    """Whether a function within reads it, or it is another scope's."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Global | ast.Nonlocal) and name in child.names:
            return True
        if isinstance(child, _NESTED) and not isinstance(child, ast.ClassDef):
            if reads(child, name) and not _is_own(child, name):
                return True
        elif _is_shared(child, name):
            return True
    return False


def is_shared(source: Source, statement: ast.stmt, name: str) -> bool:
    return _is_shared(syntax.scope_of(source, statement), name)


def _first_use(statements: Sequence[ast.AST], name: str) -> bool | None:
    """True if it may be read first, False if it is surely replaced first, and else None."""
    for statement in statements:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if isinstance(statement, ast.With):
            found = _first_use([*statement.items, *statement.body], name)
        elif isinstance(statement, ast.If):
            ways = [
                _first_use([statement.test, *way], name)
                for way in (statement.body, statement.orelse)
            ]
            found = True if True in ways else None if None in ways else False
        elif isinstance(statement, ast.For | ast.While):
            found = _enters(statement, name) or _first_use(statement.orelse, name) or None
            found = (
                found or (isinstance(statement, ast.For) and reads(statement.iter, name)) or None
            )
        elif reads(statement, name):
            found = True
        else:
            targets = map(ast.unparse, syntax.targets(statement))
            found = False if name in targets or isinstance(statement, ast.Return) else None
        if found is not None:
            return found
        # What follows may be jumped over.
        if any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(statement)):
            rest = statements[statements.index(statement) + 1 :]
            return _first_use(rest, name) or None
    return None


def _enters(loop: syntax.Loop, name: str) -> bool:
    """Whether one more iteration may read it."""
    if isinstance(loop, ast.For):
        return name not in stored_names(loop.target) and bool(_first_use(loop.body, name))
    return bool(_first_use([loop.test, *loop.body], name))


def is_read_after(source: Source, statement: ast.stmt, name: str) -> bool:
    scope = syntax.scope_of(source, statement)
    if _is_shared(scope, name):
        return True
    for outer in syntax.ancestors(source, statement):
        if isinstance(outer, ast.ClassDef):
            return True
        found = _first_use(syntax.following(source, statement), name)
        if found or outer is scope:
            return bool(found)
        handlers = [*getattr(outer, "handlers", ()), *getattr(outer, "finalbody", ())]
        handlers += [] if isinstance(outer, ast.If) else getattr(outer, "orelse", [])
        if any(reads(each, name) for each in handlers):
            return True
        if found is False:
            return False
        if isinstance(outer, syntax.Loop) and _enters(outer, name):
            return True
        if isinstance(outer, ast.stmt):
            statement = outer
    return False
