"""Where a value's graph may go, by the text alone: to a backward(), or out of our sight."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from whyoom.fix import syntax
from whyoom.fix.project import Project

DIFFERENTIATES = "backward|grad|fit"
_LEAVES_GRAPH = re.compile(
    "len|int|float|str|bool|range|print|format|item|tolist|numpy|detach|data|size|shape|numel|dim"
    "|dtype|device|argmax|argmin"
)
_STORES_ARGUMENT = re.compile(r"append(left)?|extend|insert|add|put|update|setdefault|\w+_")


class _Step(NamedTuple):
    node: ast.AST
    # Whether it came into its function as an argument, so that only that call gets it back.
    is_argument: bool = False


def _is_replaced(project: Project, store: ast.AST, read: ast.AST) -> bool:
    """Whether a variable always gets another value between these two places."""
    if not isinstance(store, ast.Name) or project.scope_of(store) is not project.scope_of(read):
        return False
    source, stored = project.source_of(read), project.statement_of(store)
    if not isinstance(getattr(store, "ctx", None), ast.Store):
        return False  # filled in place, wherever it was made
    own = project.statement_of(read)
    for outer in [own, *syntax.ancestors(source, own)]:
        if not isinstance(outer, ast.stmt) or isinstance(outer, syntax.Function):
            break
        heads = [outer] if isinstance(outer, ast.For) and outer is not own else []
        for earlier in [*heads, *syntax.preceding(source, outer)[::-1]]:
            replaces = store.id in map(ast.unparse, syntax.targets(earlier))
            if replaces and earlier is not stored and not isinstance(earlier, ast.AugAssign):
                return True
            if earlier is stored or (earlier is not outer and stored in ast.walk(earlier)):
                return False
        if isinstance(outer, syntax.Loop) and stored in ast.walk(outer):
            break
    return False


def _arguments_for(project: Project, parameter: ast.arg) -> Iterator[ast.AST]:
    function = project.scope_of(parameter)
    names = [project.called_as(function)] if isinstance(function, syntax.Function) else []
    for read in (read for name in names for read in project.reads(name)):
        if isinstance(call := project.parent(read), ast.Call) and call.func is read:
            for given in [*call.args, *call.keywords]:
                if parameter in _parameters(project, call, given):
                    yield given.value if isinstance(given, ast.keyword) else given


def _parameters(project: Project, call: ast.Call, given: ast.AST) -> Iterator[ast.arg]:
    for function in project.callees(call):
        every, positional = syntax.find(function.args, ast.arg), function.args.args
        is_method = isinstance(project.parent(function), ast.ClassDef)
        if isinstance(given, ast.keyword):
            yield from [each for each in every if each.arg == given.arg] or every
        elif syntax.find(call, ast.Starred) or function.args.posonlyargs or function.decorator_list:
            yield from every
        elif isinstance(given, ast.expr):
            yield from positional[call.args.index(given) + is_method :][:1] or every


def _stored(project: Project, target: ast.AST, is_argument: bool) -> Iterator[_Step]:
    """The reads that may see what is put in `target`."""
    while isinstance(target, ast.Subscript | ast.Starred | ast.Call):
        inner = target.func if isinstance(target, ast.Call) else target
        target = getattr(inner, "value", inner)
    if not isinstance(target, ast.Name | ast.Attribute | ast.arg):
        return
    is_filled = isinstance(getattr(target, "ctx", None), ast.Load)
    for other in project.mentions(target):
        if isinstance(other, ast.arg) and is_filled:
            for given in _arguments_for(project, other):
                reads = project.mentions(given) if syntax.last_name(given) else []
                yield from (_Step(read) for read in reads if isinstance(read, ast.expr))
        elif isinstance(getattr(other, "ctx", None), ast.Load):
            is_local = isinstance(other, ast.Name) and project.scope_of(other) is project.scope_of(
                target
            )
            if not _is_replaced(project, target, other):
                yield _Step(other, is_argument and is_local)


def _passed(project: Project, step: _Step, call: ast.Call) -> Iterator[_Step]:
    if _LEAVES_GRAPH.fullmatch(name := syntax.last_name(call)):
        return
    yield _Step(call, step.is_argument)
    if step.node is not call.func:
        for parameter in _parameters(project, call, step.node):
            yield from _stored(project, parameter, True)
        if isinstance(call.func, ast.Attribute) and _STORES_ARGUMENT.fullmatch(name):
            yield from _stored(project, call.func.value, step.is_argument)


def _returned(project: Project, function: syntax.Function) -> list[_Step] | None:
    """None if a library may call it, as it does a `forward` or a `training_step`."""
    reads = project.reads(function.name)
    calls = [project.parent(read) for read in reads]
    is_called = all(getattr(call, "func", None) in reads for call in calls)
    is_overriding = function.name == "forward" or function.name.startswith("__")
    return [_Step(call) for call in calls] if reads and is_called and not is_overriding else None


def _next(project: Project, step: _Step) -> Iterable[_Step] | None:
    """None if the graph may be needed here."""
    node, parent = step.node, project.parent(step.node)
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return _stored(project, node, step.is_argument)
    if isinstance(node, ast.Call) and _LEAVES_GRAPH.fullmatch(syntax.last_name(node)):
        return ()
    if isinstance(node, ast.Call) and re.fullmatch(DIFFERENTIATES, syntax.last_name(node)):
        return None
    if isinstance(parent, ast.Call):
        return _passed(project, step, parent)
    if isinstance(parent, ast.Return | ast.Yield | ast.YieldFrom):
        function = project.scope_of(parent)
        if step.is_argument or isinstance(function, ast.Module):
            return ()
        return _returned(project, function)
    targets = [parent.target] if isinstance(parent, ast.NamedExpr) else syntax.targets(parent)
    if isinstance(parent, ast.Attribute) and _LEAVES_GRAPH.fullmatch(parent.attr):
        return ()
    goes_on = isinstance(parent, ast.expr | ast.keyword) and not isinstance(
        parent, ast.Compare | ast.FormattedValue
    )
    return [_Step(each, step.is_argument) for each in [*targets, *[parent] * goes_on]]


def _side_effects(project: Project, cuts: list[ast.expr]) -> Iterator[ast.AST]:
    """What the functions that are called there keep for later."""
    calls = [cut for cut in cuts if isinstance(cut, ast.Call)]
    for function in dict.fromkeys(f for call in calls for f in project.callees(call)):
        for node in syntax.find(function, ast.Attribute):
            value = getattr(project.parent(node), "value", None)
            if isinstance(node.ctx, ast.Store) and not isinstance(value, ast.Constant):
                yield node


def find_need(
    project: Project, cuts: Iterable[ast.expr], is_checked: Callable[[ast.AST], bool]
) -> ast.AST | None:
    """A place that may need the graphs of `cuts`, on a way that is not checked throughout."""
    seeds = list(cuts)
    pending = [(_Step(node), False) for node in [*seeds, *_side_effects(project, seeds)]]
    visited = set(pending)
    for step, was_unchecked in pending:
        is_unchecked = was_unchecked or not is_checked(step.node)
        steps = _next(project, step)
        if steps is None and is_unchecked:
            return step.node
        for state in ((each, is_unchecked) for each in steps or ()):
            if state not in visited:
                visited.add(state)
                pending.append(state)
    return None
