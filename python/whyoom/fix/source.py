"""A user's source file, and edits that leave the rest of it byte for byte as it was."""

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from whyoom.libraries import is_library

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PRIMARIES = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)

Node = ast.expr | ast.stmt | ast.arg | ast.keyword


class Unpatchable(Exception):
    """The file, or the shape of the code at this place, does not allow the edit."""


@dataclass(frozen=True)
class Edit:
    path: Path
    start: int
    end: int
    text: str


class Source:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self.data = data
        try:
            self.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            self.text = data.decode(self.encoding)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise Unpatchable from error
        self.lines: list[str] = _LINE.findall(self.text)
        self.line_starts = [0, *itertools.accumulate(map(len, self.lines))]

    @classmethod
    def read(cls, path: Path, own: Iterable[str] = ()) -> "Source":
        """Refuses what belongs to a library."""
        if is_library(str(path), own) or not path.is_file():
            raise Unpatchable
        return cls(path, path.read_bytes())

    def edited(self, edits: Iterable[Edit]) -> "Source":
        ending = re.search(r"\r\n|\r|\n", self.text)
        pieces, position = [], 0
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end)):
            if edit.start < position:
                raise Unpatchable
            text = re.sub(r"(?<!\r)\n", ending[0] if ending else "\n", edit.text)
            pieces += [self.text[position : edit.start], text]
            position = edit.end
        return Source(self.path, "".join([*pieces, self.text[position:]]).encode(self.encoding))

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def _offset(self, line: int, column: int) -> int:
        # The parser counts columns in bytes of UTF-8.
        return self.line_starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

    def span(self, node: Node) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def of(self, node: Node) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def indent_of(self, statement: ast.stmt) -> str:
        indent = self.text[self.line_starts[statement.lineno - 1] : self.span(statement)[0]]
        if indent.strip():
            raise Unpatchable
        return indent

    @cached_property
    def indent_step(self) -> str:
        first = re.search(r":[ \t]*(?:#.*)?\r?\n(?:[ \t]*\r?\n)*([ \t]+)\S", self.text)
        return first[1] if first else "    "

    def replace(self, node: Node, text: str) -> Edit:
        return Edit(self.path, *self.span(node), text)

    def insert(self, offset: int, text: str) -> Edit:
        return Edit(self.path, offset, offset, text)

    def append(self, node: Node, text: str) -> Edit:
        return self.insert(self.span(node)[1], text)

    def call_on(self, node: ast.expr, method: str) -> Edit:
        """`node.method`, in parentheses where it needs them."""
        if isinstance(node, _PRIMARIES):
            return self.append(node, f".{method}")
        return self.replace(node, f"({self.of(node)}).{method}")

    def _block(self, statement: ast.stmt, lines: Iterable[str]) -> str:
        indent = self.indent_of(statement)
        deep = (line and indent + line.replace("\t", self.indent_step) for line in lines)
        return "".join(f"{line}\n" for line in deep)

    def before(self, statement: ast.stmt, *lines: str) -> Edit:
        """New lines as deep as the statement. A tab in them stands for one more level."""
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
        start = self.line_starts[first - 1]
        return Edit(self.path, start, start, self._block(statement, lines))

    def after(self, statement: ast.stmt, *lines: str) -> Edit:
        end = self.line_starts[statement.end_lineno or statement.lineno]
        text = self._block(statement, lines)
        return Edit(self.path, end, end, text if self.text[end - 1] in "\r\n" else "\n" + text[:-1])

    def remove(self, statement: ast.stmt) -> Edit:
        """Takes the statement's lines out, except for a comment at its end."""
        self.indent_of(statement)
        start, end = self.span(statement)
        line_end = self.line_starts[statement.end_lineno or statement.lineno]
        rest = self.text[end:line_end]
        if rest.strip():
            return Edit(self.path, start, line_end - len(rest.lstrip(" \t;")), "")
        return Edit(self.path, self.line_starts[statement.lineno - 1], line_end, "")

    def deepen(self, statements: list[ast.stmt]) -> list[Edit]:
        """Indents the statements, but not the inside of a string that spans lines."""
        quoted = {
            line
            for statement in statements
            for node in ast.walk(statement)
            if isinstance(node, ast.Constant | ast.JoinedStr)
            for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
        }
        return [
            Edit(
                self.path, self.line_starts[line - 1], self.line_starts[line - 1], self.indent_step
            )
            for line in range(statements[0].lineno, (statements[-1].end_lineno or 0) + 1)
            if line not in quoted and self.lines[line - 1].strip()
        ]

    def then(self, statement: ast.stmt, line: str) -> list[Edit]:
        """Runs `line` after the statement, even if that returns."""
        if not isinstance(statement, ast.Return):
            return [self.after(statement, line)]
        closing = self.after(statement, "finally:", f"\t{line}")
        return [self.before(statement, "try:"), *self.deepen([statement]), closing]

    def importing(self, module: str) -> list[Edit]:
        """What makes the module's name usable throughout the file, if anything is needed."""
        for statement in self.tree.body:
            if isinstance(statement, ast.Import) and any(
                alias.name.partition(".")[0] == module and not alias.asname
                for alias in statement.names
            ):
                return []
        first = next(
            statement
            for statement in self.tree.body[bool(ast.get_docstring(self.tree)) :]
            if getattr(statement, "module", None) != "__future__"
        )
        # Programs set variables and paths for torch before they import it.
        own = (s for s in self.tree.body if re.match(rf"(from|import) {module}\b", self.of(s)))
        return [self.before(next(own, first), f"import {module}")]
