"""Remedies that keep a graph from being built, or from reaching into the next iteration."""

import ast
import contextlib
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import TENSORS, Alters, Case, Change, Need
from whyoom.fix.remedies.flow import DIFFERENTIATES
from whyoom.fix.source import Source, Unpatchable
from whyoom.report.model import ValueType
from whyoom.thresholds import TRUNCATION_WINDOW

_DETACH_ONE = "{0}.detach()"
_DETACH_EACH = "tuple(part.detach() for part in {0})"


def _differentiates(source: Source, root: ast.AST, seen: set[str]) -> bool:
    """Whether this code, or a function of the same file that it calls, needs gradients."""
    called = {syntax.last_name(call) for call in syntax.find(root, ast.Call)} - seen
    seen |= called
    return bool(syntax.calls(root, DIFFERENTIATES)) or any(
        _differentiates(source, function, seen)
        for name in called
        for function in syntax.functions_named(source, name)
    )


def awaits_backward(case: Case) -> bool:
    """A graph looks unused to a run that ended before the backward() that follows its loop."""
    if case.runs_backward or not case.holds_graph:
        return False
    with contextlib.suppress(Unpatchable):
        source, loop = case.loop()
        rest = syntax.following(source, loop)
        ended_early = not case.runs_whole or case.finding["kind"] == "out-of-memory"
        return ended_early and any(
            syntax.calls(statement, "backward|grad")
            for statement in rest
            if not isinstance(statement, syntax.Loop | syntax.Function | ast.ClassDef)
        )
    return False


def _computed(root: ast.AST) -> list[ast.expr]:
    """What has no graph once this code runs under `no_grad`."""
    return [n for n in syntax.find(root, ast.expr) if isinstance(n, ast.Call | ast.BinOp)]


def _suspends(root: ast.AST) -> bool:
    """The mode would stay off in the caller while a generator or coroutine is suspended."""
    return any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Await) for node in ast.walk(root))


def _decorate(source: Source, scope: syntax.Scope) -> Iterator[Change]:
    if isinstance(scope, ast.FunctionDef) and not _differentiates(source, scope, set()):
        start = source.span(scope)[0]
        line = f"@torch.no_grad()\n{source.indent_of(scope)}"
        edits = [*source.importing("torch"), source.insert(start, line)]
        yield Change(f"run `{scope.name}` under `torch.no_grad()`", edits, cuts=_computed(scope))


def _enclose(source: Source, statement: ast.stmt, what: str) -> Change:
    opening = source.before(statement, "with torch.no_grad():")
    edits = [*source.importing("torch"), opening, *source.deepen([statement])]
    return Change(f"run {what} under `torch.no_grad()`", edits, cuts=_computed(statement))


def _serve_without_grad(case: Case, handler: str) -> Iterator[Change]:
    """The handler's line that builds the graph. The mode must not stay off across an `await`."""
    stack = case.finding["made_stack"] or case.finding["stack"]
    for place in [place for place in stack[::-1] if place["function"] == handler] + stack[:1]:
        source, statement = case.at(place)
        yield from _decorate(source, syntax.scope_of(source, statement))
        is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return)
        if is_simple and not _suspends(statement) and not _differentiates(source, statement, set()):
            yield _enclose(source, statement, "the model")


def infer_without_grad(case: Case) -> Iterator[Change]:
    if case.runs_backward:
        return
    counted = case.finding["loop"]
    if counted and counted["counts"] != "iterations":
        yield from _serve_without_grad(case, counted["function"] or "")
        return
    if case.has_library_loop:
        source, statement = case.blamed()
        yield from _decorate(source, syntax.scope_of(source, statement))
        return
    source, loop = case.loop()
    scope = syntax.scope_of(source, loop)
    yield from _decorate(source, scope)
    if not _suspends(loop):
        yield _enclose(source, loop, "the loop")


def call_without_grad(case: Case) -> Iterator[Change]:
    """For a function that is also called where gradients are needed."""
    if case.runs_backward:
        return
    functions = [place["function"] for place in case.finding["stack"]]
    loop = case.finding["loop"]
    first = functions.index(loop["function"]) if loop and loop["function"] in functions else 0
    for callee, place in list(zip(functions, case.finding["stack"][1:], strict=False))[first:][:2]:
        source, statement = case.at(place)
        is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return)
        if is_simple and not _suspends(statement) and not _differentiates(source, statement, set()):
            yield _enclose(source, statement, f"this call of `{callee}`")


def _fills_a_tensor(case: Case) -> bool:
    """As `bank[rows] = features` does."""
    targets = syntax.targets(case.blamed()[1])
    return any(isinstance(t, ast.Subscript) for t in targets) and not case.path.endswith("[*]")


def update_without_grad(case: Case) -> Iterator[Change]:
    """For running statistics and averaged weights, above all those updated in place."""
    source, statement = case.blamed()
    is_simple = isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
    # Storing a tensor that is already made keeps its graph in any mode.
    only_stores = _computed(statement) in ([], syntax.calls(statement, "append|extend"))
    if (
        is_simple
        and (isinstance(statement, ast.AugAssign) or not only_stores or _fills_a_tensor(case))
        and not syntax.carried(statement)
        and not _differentiates(source, statement, set())
    ):
        yield _enclose(source, statement, "the update")


def _detach_forms(case: Case, name: str) -> list[str]:
    """A tensor, or a tuple of them as an LSTM has: the likelier first."""
    is_tuple = re.search(rf"\b{re.escape(name.rpartition('.')[2])}\[(\*|\d)\]$", case.path)
    return [_DETACH_EACH, _DETACH_ONE] if is_tuple else [_DETACH_ONE, _DETACH_EACH]


def _needs(names: list[str], form: str) -> list[Need]:
    types: tuple[ValueType, ...] = ("tuple", "list") if form == _DETACH_EACH else TENSORS
    try:
        return [(ast.parse(name, mode="eval").body, types) for name in names]
    except SyntaxError as error:  # a path such as `layers.0.state`
        raise Unpatchable from error


def _cutting(case: Case, name: str, what: str, source: Source) -> tuple[str, Alters, str | None]:
    recurrent = {state.rpartition(".")[2] for state in syntax.carried(source.tree)}
    loop = case.finding["loop"]
    if loop and loop["retains_graph"] and name.rpartition(".")[2] in recurrent:
        warning = f"Gradients no longer flow through `{name}` into earlier iterations."
        return what, Alters.GRADIENTS, warning
    return what, Alters.NOTHING, None


def detach_between_iterations(case: Case) -> Iterator[Change]:
    source, loop = case.loop()
    state = re.fullmatch(r'([\w.]+(?:\["\w+"\])*)(\[(\*|\d)\])?', case.path)
    scope = getattr(syntax.scope_of(source, loop), "name", None)
    if (
        not state
        or not case.holder
        or (case.holder["scope"] or "<module>") != (scope or "<module>")
    ):
        return
    name = state[1]
    blamed, statement = case.blamed()
    if not syntax.carried(statement) and (state[2] or isinstance(statement, ast.Expr)):
        return
    what, alters, warning = _cutting(case, name, f"detach `{name}` after each iteration", blamed)
    forms = _detach_forms(case, name)[:1]
    if any("requires_grad" in source.of(s) for s in syntax.assignments(source.tree, name)):
        forms.insert(0, _DETACH_ONE + ".requires_grad_()")
    together = [name]
    if name in syntax.carried(statement) and statement in ast.walk(loop):
        together = syntax.carried(statement)
    for form in forms:
        line = f"{', '.join(together)} = {', '.join(map(form.format, together))}"
        cuts = [use for each in together for use in syntax.uses(loop, each)]
        edits = [source.after(loop.body[-1], line)]
        yield Change(what, edits, alters, warning, cuts, needs=_needs(together, form))


def detach_on_entry(case: Case) -> Iterator[Change]:
    """For state that the loop cannot name. What comes out is left attached for the loss."""
    source, statement = case.blamed()
    if not (names := syntax.carried(statement)):
        return
    what, alters, warning = _cutting(case, names[0], f"detach `{names[0]}` before its use", source)
    for form in _detach_forms(case, names[0]):
        lines = []
        for name in names:
            lines += [f"if {name} is not None:", f"\t{name} = {form.format(name)}"]
        cuts = [use for name in names for use in syntax.uses(statement, name)]
        edits = [source.before(statement, *lines)]
        yield Change(what, edits, alters, warning, cuts, needs=_needs(names, form))


def unset_gradients(case: Case) -> Iterator[Change]:
    if not case.path.endswith(".grad"):
        return
    edits = []
    for source in case.sources():
        for statement in syntax.find(source.tree, ast.Expr):
            zeroed = re.fullmatch(
                r"(.+\.grad)(\.data|\.detach\(\))?\.zero_\(\)", source.of(statement)
            )
            if zeroed:
                edits.append(source.replace(statement, f"{zeroed[1]} = None"))
        for call in syntax.calls(source.tree, "zero_grad"):
            flags = [*call.args, *(keyword.value for keyword in call.keywords)]
            edits += [source.replace(flag, "True") for flag in flags if source.of(flag) == "False"]
    warning = "Derivatives of `.grad` no longer take in the graphs of earlier iterations."
    yield Change("set `.grad` to None instead of zeroing it", edits, Alters.TRAINING, warning)


def _backward_so_far(source: Source, total: str, steps: list[ast.stmt]) -> str | None:
    """The last of `steps`, with what those before it do to the total folded in."""
    value = total
    for step in steps[:-1]:
        if total not in map(ast.unparse, syntax.targets(step)):
            continue
        scaled = re.fullmatch(
            rf"{re.escape(total)} (?:= {re.escape(total)} )?([*/])=? ([\w.()\[\]]+)",
            ast.unparse(step),
        )
        if not scaled:
            return None
        value = f"({value} {scaled[1]} {scaled[2]})"
    return re.sub(rf"(?<![\w.]){re.escape(total)}\b", lambda _: value, ast.unparse(steps[-1]))


def truncate(case: Case) -> Iterator[Change]:
    """A window ends at the top of an iteration, so the last backward() always has a graph."""
    source, loop = case.loop()
    rest = syntax.following(source, loop)
    last = next((s for s in rest if isinstance(s, ast.Expr) and syntax.calls(s, "backward")), None)
    if not last or not isinstance(loop, ast.For):
        return
    summed = [ast.unparse(s.target) for s in syntax.find(loop, ast.AugAssign)]
    summed += [
        ast.unparse(s.targets[0])
        for s in syntax.find(loop, ast.Assign)
        if isinstance(s.value, ast.BinOp) and syntax.uses(s.value, ast.unparse(s.targets[0]))
    ]
    total = next((name for name in summed if syntax.uses(last, name)), None)
    steps = rest[: rest.index(last) + 1]
    backward = total and _backward_so_far(source, total, steps)
    if not backward:
        return
    edits = []
    for step in steps:
        if isinstance(step, ast.Expr) and syntax.calls(step, "zero_grad"):
            edits += [source.before(loop, ast.unparse(step)), source.remove(step)]
    counter = ast.unparse(syntax.targets(loop)[0])
    counts = isinstance(loop.iter, ast.Call) and len(loop.iter.args) + len(loop.iter.keywords) == 1
    if not (counts and syntax.last_name(loop.iter) in ("range", "enumerate")):
        counter = syntax.fresh_name(source, "position")
        target = source.of(loop.target)
        target = f"({target})" if isinstance(loop.target, ast.Tuple) else target
        edits.append(source.replace(loop.target, f"{counter}, {target}"))
        edits.append(source.replace(loop.iter, f"enumerate({source.of(loop.iter)})"))
    held = re.fullmatch(r"([\w.]+)(\[(\*|\d)\])?", case.path)
    states = [name for name in syntax.carried(loop) or (held and [held[1]]) or [] if name != total]
    for form in _detach_forms(case, states[0]) if states else [""]:
        lines = [f"if {counter} and {counter} % {TRUNCATION_WINDOW} == 0:", f"\t{backward}"]
        lines.append(f"\t{total} = {total}.detach()")
        lines += [f"\t{name} = {form.format(name)}" for name in states]
        yield Change(
            f"call `backward()` every {TRUNCATION_WINDOW} iterations, and carry on from the "
            "detached state",
            [*edits, source.before(loop.body[0], *lines)],
            Alters.GRADIENTS,
            f"This is truncated backpropagation: gradients reach back {TRUNCATION_WINDOW} "
            "iterations at most, so the model learns differently.",
            needs=_needs(states, form),
        )
