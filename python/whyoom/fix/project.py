"""The program's own files, as far as their imports lead, and what names mean across them."""

import ast
import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from whyoom.fix import syntax
from whyoom.fix.patch import Patch
from whyoom.fix.source import Source, Unpatchable


def _imported_files(source: Source, roots: list[Path]) -> Iterator[Path]:
    for statement in ast.walk(source.tree):
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        package, level = getattr(statement, "module", None) or "", getattr(statement, "level", 0)
        for root in source.path.parents[level - 1 : level] if level else roots:
            for alias in statement.names:
                folder = root
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    yield from (folder / f"{part}.py", folder / part / "__init__.py")
                    folder /= part


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name
    return node.arg if isinstance(node, ast.arg) else None


class Project:
    """Attributes and functions are known by their names alone, which errs toward more uses."""

    def __init__(self, first: list[Source], patch: Patch, follows_imports: bool) -> None:
        self.sources = list(first)
        roots = list(dict.fromkeys(folder for s in first for folder in s.path.parents[:2]))
        for source in self.sources if follows_imports else ():
            for path in filter(os.path.isfile, dict.fromkeys(_imported_files(source, roots))):
                with contextlib.suppress(Unpatchable):
                    if (imported := patch.source(path)) not in self.sources:
                        self.sources.append(imported)
        self._sources = {node: source for source in self.sources for node in source.parents}
        self._named: dict[str, list[ast.AST]] = defaultdict(list)
        self._functions: dict[str, list[syntax.Function]] = defaultdict(list)
        self._homes: dict[str, dict[ast.AST, ast.AST | None]] = {}
        for node in self._sources:
            if isinstance(node, ast.Name | ast.Attribute):
                self._named[syntax.last_name(node)].append(node)
            elif isinstance(node, ast.arg | ast.alias):
                self._named[node.arg if isinstance(node, ast.arg) else node.name].append(node)
            elif isinstance(node, syntax.Function):
                self._functions[self.called_as(node)].append(node)

    def source_of(self, node: ast.AST) -> Source:
        return self._sources[node]

    def parent(self, node: ast.AST) -> ast.AST:
        return self._sources[node].parents[node]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return syntax.statement_of(self._sources[node], node)

    def scope_of(self, node: ast.AST) -> syntax.Scope:
        return syntax.scope_of(self._sources[node], node)

    def cite(self, node: ast.AST) -> str:
        return f"{self._sources[node].path.name}:{self.statement_of(node).lineno}"

    def called_as(self, function: syntax.Function) -> str:
        owner = self.parent(function)
        is_constructor = function.name == "__init__" and isinstance(owner, ast.ClassDef)
        return getattr(owner, "name", "") if is_constructor else function.name

    def callees(self, call: ast.Call) -> list[syntax.Function]:
        return self._functions[syntax.last_name(call)]

    def reads(self, name: str) -> list[ast.expr]:
        """Of any variable or attribute of that name."""
        named = [node for node in self._named[name] if isinstance(node, ast.Name | ast.Attribute)]
        return [node for node in named if isinstance(node.ctx, ast.Load)]

    def _home(self, node: ast.AST, name: str, owners: set[syntax.Scope]) -> ast.AST | None:
        """The function whose variable this is. None for attributes, and for the variables of a
        module or class, which other code can reach as attributes."""
        if isinstance(node, ast.Attribute):
            return None
        for scope in syntax.ancestors(self._sources[node], node):
            if isinstance(scope, syntax.Function) and scope in owners:
                declared = (s for s in ast.walk(scope) if isinstance(s, ast.Global | ast.Nonlocal))
                if not any(name in s.names and self.scope_of(s) is scope for s in declared):
                    return scope
        return None

    def mentions(self, node: ast.AST) -> list[ast.AST]:
        """All that may read, store or import the same variable, parameter or attribute."""
        name = node.arg if isinstance(node, ast.arg) else syntax.last_name(node)
        if name not in self._homes:
            named = self._named[name]
            owners = {self.scope_of(each) for each in named if _bound_name(each) == name}
            self._homes[name] = {each: self._home(each, name, owners) for each in named}
        homes = self._homes[name]
        return [other for other, home in homes.items() if home is homes.get(node)]
