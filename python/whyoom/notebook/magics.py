"""`%whyoom` and `%%whyoom`."""

import ast
import shlex
from importlib import import_module
from types import CodeType
from typing import Any

from whyoom.api.watching import Watch
from whyoom.errors import WhyoomError
from whyoom.notebook.failure import forget_failure
from whyoom.notebook.fixing import fix
from whyoom.notebook.holdings import holdings
from whyoom.render.page import render_cell, render_inventory, render_outcome
from whyoom.render.terminal import inventory_text, outcome_text, report_text

_USAGE = (
    "write `%whyoom`, `%whyoom free`, `%whyoom fix ...`, or `%%whyoom [--allow-growth NAME]...` "
    "atop a cell"
)


def _show(text: str, html: str) -> None:
    """Jupyter shows the HTML, and a terminal the text."""
    import_module("IPython.display").display({"text/plain": text, "text/html": html}, raw=True)


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError as error:
        raise WhyoomError(_USAGE) from error


def _allowed(line: str) -> list[str]:
    words = _words(line.replace("--allow-growth=", "--allow-growth "))
    if len(words) % 2 or set(words[::2]) - {"--allow-growth"}:
        raise WhyoomError(_USAGE)
    return words[1::2]


def _compile(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """The cell's statements, and the expression at its end. Lines count from the magic's own."""
    blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (1 + blank) + shell.transform_cell(cell)
    file = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = ast.Expression(tree.body.pop().value) if has_value else ast.parse("None", mode="eval")
    return shell.compile(tree, file, "exec"), shell.compile(last, file, "eval")


def _watch_cell(shell: Any, line: str, cell: str) -> object:
    watch = Watch(_allowed(line))
    statements, last = _compile(shell, cell)
    try:
        with watch:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(last, shell.user_global_ns, shell.user_ns)
    finally:
        _show(report_text(watch.report.data), render_cell(watch.report.data))


def _answer(shell: Any, line: str) -> None:
    match _words(line):
        case []:
            inventory = holdings(shell)
            _show(inventory_text(inventory), render_inventory(inventory))
        case ["free"]:
            forget_failure(shell)
        case ["fix", *words]:
            outcome = fix(shell, words)
            _show(outcome_text(outcome), render_outcome(outcome))
        case _:
            raise WhyoomError(_USAGE)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext whyoom` calls."""

    def whyoom(line: str, cell: str | None = None) -> object:
        """Say what holds PyTorch's memory.

        %whyoom        what holds tensors right now, largest first, and what frees each
        %whyoom free   let go of the last error, and of all that its frames keep
        %whyoom fix    `whyoom fix`, on a script or on cells: `%whyoom fix --gpu T4 --cells 1-3,7`
        %%whyoom       run the cell and report what grows; `--allow-growth NAME` if it is meant
        """
        try:
            if cell is not None:
                return _watch_cell(shell, line, cell)
            _answer(shell, line)
        except WhyoomError as error:
            raise import_module("IPython.core.error").UsageError(str(error)) from None
        return None

    shell.register_magic_function(whyoom, "line_cell")
