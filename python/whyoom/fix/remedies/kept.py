"""Remedies that change a value where it is kept: its graph, its storage or its traceback."""

import ast
import itertools
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import Case, Change
from whyoom.fix.source import Source

_PLAIN_CALLS = r"len|int|float|str|bool|round|range|item|tolist|size|numel|dim|time|detach|format"
_JOINS = ("cat", "concat", "stack", "vstack", "hstack")
_DEEPEST_DEFINITION = 3


def _stored(statement: ast.stmt) -> list[ast.expr]:
    """The expressions that the statement puts somewhere."""
    value = getattr(statement, "value", None)
    if isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
        return [*value.args, *(keyword.value for keyword in value.keywords)]
    return [value] if isinstance(value, ast.expr) else []


def _items(node: ast.expr) -> list[ast.expr]:
    """What a literal tuple, list or dict, or a comprehension, holds."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return [item for part in node.elts for item in _items(part)]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return [item for key, part in pairs if key for item in _items(part)]
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return _items(node.elt)
    if isinstance(node, ast.DictComp):
        return _items(node.value)
    if isinstance(node, ast.Call) and syntax.last_name(node) == "dict" and not node.args:
        return [item for word in node.keywords if word.arg for item in _items(word.value)]
    return [] if isinstance(node, ast.Starred) else [node]


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return _operands(node.left) + _operands(node.right)
    if isinstance(node, ast.UnaryOp):
        return _operands(node.operand)
    if isinstance(node, ast.IfExp):
        return _operands(node.body) + _operands(node.orelse)
    if isinstance(node, ast.Call) and syntax.last_name(node) in _JOINS and node.args:
        return _items(node.args[0])
    return [node]


def _is_plain_name(source: Source, name: ast.Name, depth: int) -> bool:
    scope = syntax.scope_of(source, name)
    if isinstance(scope, syntax.Function):
        parameters = scope.args.args[::-1]
        for parameter, default in zip(parameters, scope.args.defaults[::-1], strict=False):
            if parameter.arg == name.id:
                return isinstance(default, ast.Constant) and default.value is not None
        if any(parameter.arg == name.id for parameter in parameters):
            return False
    for root in (scope, source.tree):
        for loop in syntax.find(root, ast.For):
            counter = syntax.targets(loop)[0]
            if syntax.last_name(counter) == name.id:
                return syntax.last_name(loop.iter) in ("range", "enumerate")
        if stores := syntax.assignments(root, name.id):
            grown = any(
                syntax.uses(s.target, name.id)
                for s in syntax.find(root, ast.AugAssign)
                if not _is_plain(source, s.value, depth + 1)
            )
            return not grown and all(_is_plain(source, s.value, depth + 1) for s in stores)
    return False


def _is_plain(source: Source, node: ast.expr, depth: int = 0) -> bool:
    """Whether the text alone shows that this has no graph."""
    parts = [part for item in _items(node) for part in _operands(item)]
    if parts != [node]:
        return all(_is_plain(source, part, depth) for part in parts)
    if isinstance(node, ast.Name):
        return depth < _DEEPEST_DEFINITION and _is_plain_name(source, node, depth)
    if isinstance(node, ast.Call):
        return bool(re.fullmatch(_PLAIN_CALLS, syntax.last_name(node)))
    return isinstance(node, ast.Constant | ast.JoinedStr) or syntax.last_name(node) == "shape"


def _kept_values(source: Source, statement: ast.stmt) -> list[ast.expr]:
    items = [item for value in _stored(statement) for item in _items(value)]
    return [item for item in items if not _is_plain(source, item)]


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
        form = "{0}.{1} if torch.is_tensor({0}) else {0}"
        edits = [source.replace(value, form.format(source.of(value), method)) for value in values]
        yield Change(f"keep `.{method}` of each tensor", edits + source.importing("torch"))


def _each_entry(case: Case, source: Source, value: ast.expr, method: str) -> Iterator[Change]:
    """For a dict or tuple of results that is kept whole."""
    each = f"v.{method} if torch.is_tensor(v) else v"
    if re.search(r'\[\*\]\["[^"]*"\]$', case.path):
        text = f"{{k: {each} for k, v in {source.of(value)}.items()}}"
    elif re.search(r"\[\*\]\[(\*|\d+)\]$", case.path):
        text = f"tuple({each} for v in {source.of(value)})"
    else:
        return
    edits = [source.replace(value, text), *source.importing("torch")]
    yield Change(f"keep `.{method}` of each tensor in it", edits)


def drop_graph(case: Case) -> Iterator[Change]:
    """A running sum that is kept is best mended where it is summed."""
    source, statement = case.blamed()
    kept = [part for value in _kept_values(source, statement) for part in _operands(value)]
    for earlier in syntax.find(syntax.scope_of(source, statement), ast.AugAssign):
        is_kept = ast.unparse(earlier.target) in map(ast.unparse, kept)
        if is_kept and earlier is not statement and not _is_differentiated(source, earlier):
            yield from itertools.islice(_drop_graph_at(case, source, earlier), 1)
    yield from _drop_graph_at(case, source, statement)


def _is_differentiated(source: Source, total: ast.AugAssign) -> bool:
    backwards = syntax.calls(syntax.scope_of(source, total), "backward|grad")
    return any(syntax.uses(call, ast.unparse(total.target)) for call in backwards)


def _drop_graph_at(case: Case, source: Source, statement: ast.stmt) -> Iterator[Change]:
    stored = [ast.unparse(target) for target in syntax.targets(statement)]
    if syntax.carried(statement) or len(stored) > 1:
        return
    values = _kept_values(source, statement)
    operands = [
        operand
        for value in values
        for operand in _operands(value)
        if ast.unparse(operand) not in stored and not _is_plain(source, operand)
    ]
    methods = ["detach()"]
    if case.holder.get("scalar") and case.runs_whole and not _is_used_as_tensor(case):
        methods.insert(0, "item()")
    if any(_is_any_entry(source, value) for value in values):
        yield from _guarded(source, values, methods[0])
    is_record = case.path.endswith('"]') and isinstance(statement, ast.Expr)
    if is_record and values == _stored(statement) and len(values) == 1:
        yield from _each_entry(case, source, values[0], "detach()")
    for chosen in (operands, values):
        for method in methods if chosen else ():
            edits = [source.call_on(node, method) for node in chosen]
            yield Change(f"keep `.{method}` of the value, without its graph", edits)
    for method in methods:
        yield from _guarded(source, values, method)
        if len(values) == 1:
            yield from _each_entry(case, source, values[0], method)


def copy_part(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    values = [
        item
        for value in _stored(statement)
        for item in _items(value)
        if syntax.last_name(item) == "detach" or not _is_plain(source, item)
    ]
    is_array = case.holder.get("array_bytes", 0) > case.holder.get("tensor_bytes", 0)
    is_array |= any(syntax.last_name(value) == "numpy" for value in values)
    choices = [values, *([value] for value in values)] if values else []
    for method in ("copy()", "clone()") if is_array else ("clone()", "copy()"):
        for chosen in choices:
            edits = [source.call_on(value, method) for value in chosen]
            yield Change(f"keep a `.{method}`, which has a storage of its own", edits)


def drop_traceback(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    if infos := syntax.calls(statement, "exc_info"):
        form = "({0}[0], {0}[1].with_traceback(None), None)"
        edits = [source.replace(call, form.format(source.of(call))) for call in infos]
        yield Change("keep the exception without its traceback", edits)
    caught = {handler.name for handler in syntax.find(source.tree, ast.ExceptHandler)}
    names = [value for value in _kept_values(source, statement) if isinstance(value, ast.Name)]
    if errors := [name for name in names if name.id in caught] or names[-1:]:
        edits = [source.call_on(error, "with_traceback(None)") for error in errors]
        yield Change("keep the exception without its traceback", edits)
        # One that was raised from another leads on to that one's frames.
        edits = [source.replace(error, f"str({error.id})") for error in errors]
        yield Change("keep only the exception's message", edits)
