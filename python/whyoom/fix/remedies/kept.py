"""Remedies that change a value where it is kept: its graph, its storage or its traceback."""

import ast
import itertools
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import TENSORS, Case, Change, Need, needs_of
from whyoom.fix.remedies.observed import Observed
from whyoom.fix.remedies.values import (
    is_plain,
    kept_values,
    operands,
    record_named,
    stored,
    stored_parts,
)
from whyoom.fix.source import Source
from whyoom.report.model import ValueType


def _is_used_as_tensor(case: Case) -> bool:
    """Whether the program goes on to do with the holder what a number would not allow."""
    name = re.escape(re.findall(r"(?<![\w\"])[^\W\d]\w*", f"_ {case.path}")[-1])
    pattern = (
        rf"\b{name}(\[[^\]]*\])*\.(item|cpu|detach|mean|backward|numpy)\("
        rf"|(stack|cat)\([\w.]*\b{name}\b"
    )
    return any(re.search(pattern, source.text) for source in case.sources())


def _is_any_entry(source: Source, node: ast.expr) -> bool:
    """A variable that runs over a dict's values, which may well be of mixed types."""
    return any(
        isinstance(outer, ast.For)
        and syntax.last_name(outer.iter) in ("items", "values")
        and ast.unparse(node) in map(ast.unparse, syntax.targets(outer))
        for outer in syntax.ancestors(source, node)
    )


def _guarded(source: Source, values: list[ast.expr], method: str) -> Iterator[Change]:
    if values and all(isinstance(value, ast.Name) for value in values):
        edits = source.importing("torch")
        for value in values:
            text = "{0}.{1} if torch.is_tensor({0}) else {0}".format(source.of(value), method)
            is_operand = isinstance(source.parents[value], ast.BinOp | ast.UnaryOp | ast.IfExp)
            edits.append(source.replace(value, f"({text})" if is_operand else text))
        needs: list[Need] = [(value, (*TENSORS, "mixed", "plain")) for value in values]
        what = f"keep `.{method}` of each tensor"
        yield Change(what, edits, cuts=values, suits_any_caller=True, needs=needs)


def _each_entry(case: Case, source: Source, value: ast.expr, method: str) -> Iterator[Change]:
    """For a dict, tuple or list of results that is kept whole."""
    each = f"v.{method} if torch.is_tensor(v) else v"
    record, seen = record_named(source, value), Observed(case).type_of(value)
    guesses: dict[ValueType, object] = {
        "dict": isinstance(record, ast.Dict) or re.search(r'\[\*\]\["[^"]*"\]$', case.path),
        "tuple": isinstance(record, ast.Tuple) or re.search(r"\[\*\]\[(\*|\d+)\]$", case.path),
        "list": isinstance(record, ast.List | ast.ListComp),
    }
    kind = seen if seen in guesses else next((each for each in guesses if guesses[each]), None)
    if not kind:
        return
    text = {
        "dict": f"{{k: {each} for k, v in {source.of(value)}.items()}}",
        "tuple": f"tuple({each} for v in {source.of(value)})",
        "list": f"[{each} for v in {source.of(value)}]",
    }[kind]
    edits = [source.replace(value, text), *source.importing("torch")]
    what = f"keep `.{method}` of each tensor in it"
    yield Change(what, edits, cuts=[value], needs=[(value, (kind,))])


def drop_graph(case: Case) -> Iterator[Change]:
    """A running sum that is kept is best mended where it is summed."""
    source, statement = case.blamed()
    kept = [part for value in kept_values(source, statement) for part in operands(value)]
    for earlier in syntax.find(syntax.scope_of(source, statement), ast.AugAssign):
        is_kept = ast.unparse(earlier.target) in map(ast.unparse, kept)
        if is_kept and earlier is not statement and not _is_differentiated(source, earlier):
            yield from itertools.islice(_drop_graph_at(case, source, earlier), 1)
    yield from _drop_graph_at(case, source, statement)


def _is_differentiated(source: Source, total: ast.AugAssign) -> bool:
    backwards = syntax.calls(syntax.scope_of(source, total), "backward|grad")
    return any(syntax.uses(call, ast.unparse(total.target)) for call in backwards)


def _unless_plain(observed: Observed, nodes: list[ast.expr]) -> list[ast.expr]:
    """Beside a tensor, an object of another type is taken to have no graph either."""
    types = [observed.type_of(node) for node in nodes]
    plain = ("plain", "array", "other") if set(types) & set(TENSORS) else ("plain", "array")
    return [node for node, seen in zip(nodes, types, strict=True) if seen not in plain]


def _drop_graph_at(case: Case, source: Source, statement: ast.stmt) -> Iterator[Change]:
    targets = [ast.unparse(target) for target in syntax.targets(statement)]
    if syntax.carried(statement) or len(targets) > 1:
        return
    observed = Observed(case)
    given = kept_values(source, statement)
    values = _unless_plain(observed, given)
    terms = [
        operand
        for value in values
        for operand in _unless_plain(observed, operands(value))
        if ast.unparse(operand) not in targets and not is_plain(source, operand)
    ]
    methods = ["detach()"]
    if case.holder and case.holder["scalar"] and case.runs_whole and not _is_used_as_tensor(case):
        methods.insert(0, "item()")
    if any(_is_any_entry(source, value) for value in given):
        yield from _guarded(source, given, methods[0])
    is_record = case.path.endswith('"]') and isinstance(statement, ast.Expr)
    if is_record and values == stored(statement) and len(values) == 1:
        yield from _each_entry(case, source, values[0], "detach()")
    are_tensors = not any(record_named(source, value) for value in values)
    for chosen in (terms, values) if are_tensors else ():
        for method in methods if chosen else ():
            edits = [source.call_on(node, method) for node in chosen]
            what = f"keep `.{method}` of the value, without its graph"
            yield Change(what, edits, cuts=chosen, needs=needs_of(chosen, method))
    for method in methods:
        yield from _guarded(source, values if are_tensors else [], method)
        if len(values) == 1:
            yield from _each_entry(case, source, values[0], method)
    if not (case.runs_whole and observed.confirms(needs_of(terms, "detach()"))):
        yield from _guarded(source, terms if are_tensors else [], "detach()")


def copy_part(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    values = [
        item
        for item in stored_parts(source, statement)
        if syntax.last_name(item) == "detach" or not is_plain(source, item)
    ]
    is_array = bool(case.holder and case.holder["array_bytes"] > case.holder["tensor_bytes"])
    is_array |= any(syntax.last_name(value) == "numpy" for value in values)
    choices = [values, *([value] for value in values)] if values else []
    for method in ("copy()", "clone()") if is_array else ("clone()", "copy()"):
        for chosen in choices:
            edits = [source.call_on(value, method) for value in chosen]
            what = f"keep a `.{method}`, which has a storage of its own"
            yield Change(what, edits, needs=needs_of(chosen, method))


def drop_traceback(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    kept = re.findall(r"[^\W\d]\w*", re.sub(r"\[[^\]]*\]", "", case.path))[-1:]
    if infos := syntax.calls(statement, "exc_info"):
        form = "({0}[0], {0}[1].with_traceback(None), None)"
        edits = [source.replace(call, form.format(source.of(call))) for call in infos]
        yield Change("keep the exception without its traceback", edits, drops=kept)
    caught = {handler.name for handler in syntax.find(source.tree, ast.ExceptHandler)}
    names = [value for value in kept_values(source, statement) if isinstance(value, ast.Name)]
    if errors := [name for name in names if name.id in caught] or names[-1:]:
        edits = [source.call_on(error, "with_traceback(None)") for error in errors]
        needs: list[Need] = [(error, ("exception",)) for error in errors if error.id not in caught]
        yield Change("keep the exception without its traceback", edits, drops=kept, needs=needs)
        # One that was raised from another leads on to that one's frames.
        edits = [source.replace(error, f"str({error.id})") for error in errors]
        yield Change("keep only the exception's message", edits, drops=kept, needs=needs)
