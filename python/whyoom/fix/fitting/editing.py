"""Edits that several transformations make."""

import ast
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from whyoom.fix import syntax
from whyoom.fix.source import Edit, Node, Source, Unpatchable

_LONGEST_QUOTE = 48
_LONGEST_LINE = 100


def quoted(node: ast.AST) -> str:
    return f"`{textwrap.shorten(ast.unparse(node), _LONGEST_QUOTE, placeholder=' ...')}`"


def stands_alone(source: Source, statement: ast.stmt) -> bool:
    """Whether no other statement shares its lines."""
    start, end = source.span(statement)
    before = re.split(r"[\r\n]", source.text[:start][-1000:])[-1]
    return not before.strip() and not re.match(r"[ \t]*;", source.text[end : end + 1000])


def with_its_line(source: Source, statement: ast.stmt) -> ast.stmt:
    """The whole of `with a: statement`."""
    outer = source.parents[statement]
    return outer if isinstance(outer, ast.With) and outer.lineno == statement.lineno else statement


def then_run(source: Source, statement: ast.stmt, line: str) -> Edit:
    if stands_alone(source, statement):
        return source.after(statement, line)
    return source.append(statement, f"; {line}")


def within(source: Source, statements: list[ast.stmt], context: str) -> list[Edit]:
    """Puts the statements into a `with` block."""
    return [source.before(statements[0], f"with {context}:"), *source.deepen(statements)]


def arguments(call: ast.Call) -> list[ast.expr | ast.keyword]:
    return [*call.args, *call.keywords]


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def set_keywords(source: Source, call: ast.Call, values: Mapping[str, str]) -> list[Edit]:
    edits = [
        source.replace(old, text) for name, text in values.items() if (old := keyword(call, name))
    ]
    added = [f"{name}={text}" for name, text in values.items() if not keyword(call, name)]
    given = arguments(call)
    if not added:
        return edits
    end = source.span(call)[1] - 1
    if not given:
        return [source.insert(end, ", ".join(added))]
    last = max(given, key=source.span)
    if isinstance(last, ast.GeneratorExp) and source.span(last)[1] > end:
        raise Unpatchable
    rest = source.text[source.span(last)[1] : end]
    if re.fullmatch(r",[ \t]*(#.*)?\r?\n\s*", rest):
        indent = re.split(r"\S", source.lines[last.lineno - 1])[0]
        lines = "".join(f"{indent}{each},\n" for each in added)
        return [*edits, source.insert(end - len(rest.rpartition("\n")[2]), lines)]
    if rest.strip(", \t\r\n"):
        return [*edits, source.insert(end, ", " * ("," not in rest) + ", ".join(added))]
    return [*edits, source.append(last, "".join(f", {each}" for each in added))]


def rewritten(source: Source, node: Node, replacements: Mapping[ast.expr, str]) -> str:
    """The node's text, with some of the expressions within it replaced."""
    position, end = source.span(node)
    pieces = []
    for inner in sorted(replacements, key=source.span):
        first, last = source.span(inner)
        if position <= first and last <= end:
            pieces += [source.text[position:first], replacements[inner]]
            position = last
    return "".join([*pieces, source.text[position:end]]).replace("\r\n", "\n")


def lines_of(source: Source, statement: ast.stmt, text: str) -> list[str]:
    """The statement's new text, without the depth that it had."""
    indent = source.indent_of(statement)
    return [line.removeprefix(indent) for line in text.split("\n")]


def deeper(lines: Iterable[str]) -> list[str]:
    return [f"\t{line}" if line.strip() else line for line in lines]


def operand(source: Source, node: ast.expr) -> str:
    """Its text, in parentheses unless a method can be called on it as it is."""
    is_primary = isinstance(
        node, ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant
    )
    return source.of(node) if is_primary else f"({source.of(node)})"


def called(
    source: Source, statement: ast.stmt, opening: str, clauses: Sequence[str], closing: str
) -> str:
    """A bracketed expression, on one line if that is not too long."""
    line = f"{opening}{' '.join(clauses)}{closing}"
    first = source.lines[statement.lineno - 1]
    indent = re.split(r"\S", first)[0]
    if len(indent) + len(first.partition("=")[0].strip()) + len(line) < _LONGEST_LINE:
        return line
    inner = "".join(f"\n{indent}{source.indent_step}{clause}" for clause in clauses)
    return f"{opening}{inner}\n{indent}{closing}"


def call_of(source: Source, statement: ast.stmt, function: str, given: Sequence[str]) -> str:
    joined = ", ".join(given)
    is_long = statement.col_offset + len(source.indent_step) + len(joined) > _LONGEST_LINE
    clauses = [f"{each}," for each in given] if is_long else [joined]
    return called(source, statement, f"{function}(", clauses, ")")


def path_within(root: str, path: Iterable[str]) -> str:
    """`model.layers[0]`, from the names of a module's children."""
    steps = (
        f"[{name}]" if name.isdigit() else f".{name}" if name.isidentifier() else f"[{name!r}]"
        for name in path
    )
    return root + "".join(steps)


def part_name(source: Source, node: ast.expr, taken: Iterable[str] = ()) -> str:
    """`labels_part`, for `labels` or `batch["labels"]`."""
    key = getattr(getattr(node, "slice", None), "value", None)
    stem = key if isinstance(key, str) and key.isidentifier() else syntax.last_name(node)
    name = syntax.fresh_name(source, f"{stem}_part" if stem else "part")
    return name if name not in taken else f"{name}_{len(list(taken)) + 1}"
