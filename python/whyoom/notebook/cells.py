"""Some of a session's cells as one script, which another process can run."""

import ast
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from whyoom.errors import WhyoomError

# These magics run the rest of their cell as it is.
_WRAPPER = re.compile(r"\A(\s*)%%(whyoom|time|capture)\b.*")
_RANGE = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?")


def parse_cells(text: str) -> list[int]:
    """Reads `1-3,7`."""
    numbers: list[int] = []
    for part in text.split(","):
        found = _RANGE.fullmatch(part.strip())
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise WhyoomError(f"--cells takes numbers such as 1-3,7, and not {text!r}")
        numbers += range(int(found[1]), int(found[2] or found[1]) + 1)
    return numbers


def _is_magic(node: ast.AST) -> bool:
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and ast.unparse(call.func).startswith("get_ipython().")


@dataclass
class Script:
    lines: list[str] = field(default_factory=list)
    # Each cell's name, and how many of the script's lines come before its first.
    names: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    # The lines with a magic or a shell command.
    left_out: list[str] = field(default_factory=list)

    def add(self, shell: Any, number: int) -> None:
        history, name = shell.history_manager.input_hist_raw, f"In[{number}]"
        if not 0 < number < len(history):
            raise WhyoomError(f"there is no cell {name} in this session")
        cell = _WRAPPER.sub(r"\1", history[number])
        blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
        source = "\n" * blank + shell.transform_cell(cell).lstrip("\n")
        try:
            compile(source, name, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise WhyoomError(f"{name} cannot run as a script: {error.msg}") from None
        lines = source.rstrip().split("\n")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Expr) and _is_magic(node):
                line = lines[node.lineno - 1]
                lines[node.lineno - 1] = line.encode()[: node.col_offset].decode() + "pass"
                self.left_out.append(f"{name}:{node.lineno}")
        self.names.append(name)
        self.starts.append(len(self.lines))
        self.lines += lines

    def place(self, line: int) -> tuple[str, int]:
        """The cell that a line of the script is from, and its number there."""
        index = bisect_right(self.starts, max(line - 1, 0)) - 1
        return self.names[index], line - self.starts[index]
