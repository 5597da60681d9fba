"""Which expressions a statement keeps, and which of them may have a graph, by the text alone."""

import ast
import re

from whyoom.fix import syntax
from whyoom.fix.source import Source

_PLAIN_CALLS = r"len|int|float|str|bool|round|range|item|tolist|size|numel|dim|time|detach|format"
_JOINS = ("cat", "concat", "stack", "vstack", "hstack")
_RECORD_TYPES = ("SimpleNamespace", "OrderedDict")
_DEEPEST_DEFINITION = 3


def stored(statement: ast.stmt) -> list[ast.expr]:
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


def operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return operands(node.left) + operands(node.right)
    if isinstance(node, ast.UnaryOp):
        return operands(node.operand)
    if isinstance(node, ast.IfExp):
        return operands(node.body) + operands(node.orelse)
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
                if not is_plain(source, s.value, depth + 1)
            )
            return not grown and all(is_plain(source, s.value, depth + 1) for s in stores)
    return False


def is_plain(source: Source, node: ast.expr, depth: int = 0) -> bool:
    """Whether the text alone shows that this has no graph."""
    parts = [part for item in _items(node) for part in operands(item)]
    if parts != [node]:
        return all(is_plain(source, part, depth) for part in parts)
    if isinstance(node, ast.Name):
        return depth < _DEEPEST_DEFINITION and _is_plain_name(source, node, depth)
    if isinstance(node, ast.Call):
        return bool(re.fullmatch(_PLAIN_CALLS, syntax.last_name(node)))
    return isinstance(node, ast.Constant | ast.JoinedStr) or syntax.last_name(node) == "shape"


def _is_record_type(source: Source, name: str) -> bool:
    """A class of the program's own. A capital alone proves nothing: `D` is often a model."""
    imported = [
        alias.asname or alias.name
        for statement in syntax.find(source.tree, ast.ImportFrom)
        if not (statement.module or "").startswith("torch")
        for alias in statement.names
    ]
    return (
        name in _RECORD_TYPES
        or any(name == kind.name for kind in syntax.find(source.tree, ast.ClassDef))
        or (name in imported and bool(re.match(r"[A-Z][a-z]", name)))
        or any(
            syntax.last_name(store.value).lower() == "namedtuple"
            for store in syntax.assignments(source.tree, name)
        )
    )


def _fields(source: Source, node: ast.expr) -> list[ast.expr]:
    """The items of a literal, with the arguments of each record in the place of that record."""
    fields = []
    for item in _items(node):
        if isinstance(item, ast.Call) and _is_record_type(source, syntax.last_name(item)):
            given = [*item.args, *(word.value for word in item.keywords if word.arg)]
            fields += [field for argument in given for field in _fields(source, argument)]
        else:
            fields.append(item)
    return fields


def record_named(source: Source, node: ast.expr) -> ast.expr | None:
    """The literal or record that a variable stands for, if it is only ever given that one."""
    if not isinstance(node, ast.Name):
        return None
    stores = syntax.assignments(syntax.scope_of(source, node), node.id)
    if len(stores) != 1 or any(isinstance(t, ast.Tuple | ast.List) for t in stores[0].targets):
        return None
    made = stores[0].value
    return made if _fields(source, made) != [made] else None


def _is_only_passed_on(source: Source, name: ast.expr) -> bool:
    """Otherwise some part of it may yet be differentiated, or be put in later."""
    for use in syntax.uses(syntax.scope_of(source, name), ast.unparse(name)):
        statement = syntax.statement_of(source, use)
        is_own = statement is syntax.statement_of(source, name) or use in syntax.targets(statement)
        is_given = isinstance(statement, ast.Expr) and not syntax.calls(statement, "backward|grad")
        is_whole = not isinstance(source.parents[use], ast.Subscript | ast.Attribute)
        if not (is_whole and (is_own or is_given)):
            return False
    return True


def stored_parts(source: Source, statement: ast.stmt) -> list[ast.expr]:
    """What the statement stores, taken apart as far as the text allows."""
    parts = []
    for field in (field for value in stored(statement) for field in _fields(source, value)):
        record = record_named(source, field)
        parts += (
            _fields(source, record) if record and _is_only_passed_on(source, field) else [field]
        )
    return parts


def kept_values(source: Source, statement: ast.stmt) -> list[ast.expr]:
    return [part for part in stored_parts(source, statement) if not is_plain(source, part)]
