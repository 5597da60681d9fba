"""Remedies for the program's own lists and dicts. Each needs the text to show that what it
drops is not wanted later: a run cannot show that of data that goes over the network."""

import ast
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import Alters, Case, Change, Need
from whyoom.fix.source import Source, Unpatchable

_REDUCERS = ("cat", "concat", "concatenate", "stack", "sum", "mean", "median", "tensor")
_ITERATION_ON = (ast.Return, ast.Yield, ast.Assign, ast.Tuple, ast.List, ast.Dict)
_CONTAINERS = ("list", "dict", "defaultdict", "OrderedDict", "deque", "field")


def _appended(case: Case) -> tuple[Source, ast.stmt, ast.expr]:
    source, statement = case.blamed()
    for call in syntax.calls(statement, "append|extend"):
        return source, statement, syntax.receiver(call)
    raise Unpatchable


def _is_made_empty(source: Source, store: ast.AST) -> bool:
    statement = syntax.statement_of(source, store)
    value, stored = getattr(statement, "value", None), syntax.targets(statement)
    values = value.elts if isinstance(value, ast.Tuple) else [value]
    if store not in stored or len(stored) != len(values):
        return False
    value = next(made for target, made in zip(stored, values, strict=True) if target is store)
    if isinstance(value, ast.Call):
        return syntax.last_name(value) in _CONTAINERS
    return isinstance(value, ast.List | ast.Dict | ast.ListComp | ast.DictComp)


def _reads(case: Case, container: ast.expr, statement: ast.stmt) -> list[ast.expr]:
    """Every other place that reads the container. It has to be made under its own name: a
    parameter, or a second name for a list, is also someone else's."""
    source, root = case.project.source_of(container), container
    while isinstance(root, ast.Subscript):
        root = root.value
    own = set(ast.walk(statement))
    mentions = [node for node in case.project.mentions(root) if node not in own]
    reads = [node for node in mentions if isinstance(getattr(node, "ctx", None), ast.Load)]
    stores = [node for node in mentions if node not in reads]
    if not stores or any(node not in source.parents for node in mentions):
        raise Unpatchable
    if not all(_is_made_empty(source, store) for store in stores):
        raise Unpatchable
    return [read for read in reads if isinstance(read, ast.expr)]


def _entries(source: Source, read: ast.expr) -> list[ast.expr]:
    """The expressions through which a dict of lists, read here, gives up its lists."""
    parent = source.parents[read]
    if isinstance(parent, ast.Subscript):
        return [parent]
    if isinstance(parent, ast.Attribute) and parent.attr in ("items", "values"):
        loop = source.parents[source.parents[parent]]
        for name in syntax.targets(loop)[-1:]:
            body = loop if isinstance(loop, ast.For) else source.parents[loop]
            return [use for use in syntax.uses(body, ast.unparse(name)) if use is not name]
    raise Unpatchable


def _owners(case: Case, container: ast.expr) -> list[str]:
    """The container, and the objects on the way to it."""
    route = re.sub(r"\[[^\]]*\]", "", f"{case.path} {ast.unparse(container)}")
    return [*re.findall(r"(\w+)\.", route), syntax.last_name(container)]


def keep_the_newest(case: Case) -> Iterator[Change]:
    source, statement, container = _appended(case)
    reads = _reads(case, container, statement)
    if isinstance(container, ast.Subscript):
        reads = [entry for read in reads for entry in _entries(source, read)]
    depths = []
    for read in reads:
        parent = source.parents[read]
        newest = isinstance(parent, ast.Subscript) and re.fullmatch(
            r"-(\d+):?", ast.unparse(parent.slice)
        )
        if not newest:
            return
        depths.append(int(newest[1]))
    if depths:
        line = f"del {source.of(container)}[:-{max(depths)}]"
        what = f"keep only the newest {max(depths)}, since no more are ever read"
        # A deque has no slices. A list in a dict of them is not looked at.
        needs: list[Need] = [] if isinstance(container, ast.Subscript) else [(container, ("list",))]
        edits = [source.after(statement, line)]
        yield Change(what, edits, trims=_owners(case, container), needs=needs)


def clear_after_use(case: Case) -> Iterator[Change]:
    """For outputs that are gathered in each epoch and summed up, in one place, at its end."""
    source, statement, container = _appended(case)
    reads = _reads(case, container, statement)
    readers = [syntax.statement_of(source, read) for read in reads]
    if not reads or any(ast.unparse(read) != ast.unparse(container) for read in reads):
        return
    if any(isinstance(source.parents[read], _ITERATION_ON) for read in reads):
        return
    if any(reader not in [readers[0], *syntax.following(source, readers[0])] for reader in readers):
        return
    outer = [node for read in reads for node in syntax.ancestors(source, read)]
    is_reduced = any(isinstance(n, ast.Call) and syntax.last_name(n) in _REDUCERS for n in outer)
    recurs = any(isinstance(node, syntax.Loop | syntax.Function) for node in outer)
    if is_reduced and recurs and readers[0] not in syntax.following(source, statement):
        name = source.of(container)
        yield Change(
            f"clear `{name}` once it has been used",
            source.then(readers[-1], f"{name}.clear()"),
            Alters.OUTPUT,
            f"What is computed from `{name}` now covers only what came since its last use.",
        )


def record_only_with_grad(case: Case) -> Iterator[Change]:
    """For a forward hook that pushes what a backward hook pops."""
    source, statement, container = _appended(case)
    hook = getattr(syntax.scope_of(source, statement), "name", "")
    registered = syntax.calls(source.tree, r"register_forward\w*hook")
    popped = [
        call for call in syntax.calls(source.tree, "pop") if isinstance(call.func, ast.Attribute)
    ]
    if any(hook in map(syntax.last_name, call.args) for call in registered) and any(
        syntax.last_name(syntax.receiver(call)) == syntax.last_name(container) for call in popped
    ):
        guard = source.before(statement, "if torch.is_grad_enabled():")
        edits = [*source.importing("torch"), guard, *source.deepen([statement])]
        yield Change(
            "keep nothing in iterations that no backward() will follow",
            edits,
            drops=[syntax.last_name(container)],
        )


def copy_record(case: Case) -> Iterator[Change]:
    """For a dataset's record that is filled in on its way to a batch."""
    if not (records := re.search(r'(\w+)\[\*\]\["[^"]*"\]$', case.path)):
        return
    for source in case.sources():
        for method in syntax.functions_named(source, "__getitem__"):
            edits = [
                source.call_on(item, "copy()")
                for item in syntax.find(method, ast.Subscript)
                if isinstance(item.ctx, ast.Load)
                and not isinstance(item.value, ast.Subscript)
                and not isinstance(source.parents[item], ast.Subscript)
                and syntax.last_name(item) == records[1]
            ]
            yield Change("work on a copy of the record", edits, drops=[records[1]])


def copy_rows(case: Case) -> Iterator[Change]:
    """For a batch whose rows are lengthened in place, and are the data set's own."""
    source, statement = case.blamed()
    loop = source.parents[statement]
    if not isinstance(loop, ast.For) or not syntax.uses(statement, ast.unparse(loop.target)):
        return
    rows, row = source.of(loop.iter), source.of(loop.target)
    if isinstance(loop.iter, ast.Name) and isinstance(loop.target, ast.Name):
        yield Change(
            "lengthen copies of the rows",
            [source.before(loop, f"{rows} = [list({row}) for {row} in {rows}]")],
            Alters.TRAINING,
            "The data no longer gets longer at each use, so later batches differ from before.",
        )
