"""Letting go of what is alive at the peak and is never used again."""

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from whyoom.fix import syntax
from whyoom.fix.fitting import editing, liveness
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.source import Edit, Source, Unpatchable

_MOST_VARIABLES = 4


@dataclass(frozen=True)
class _Release:
    name: str
    bytes: int
    edit: Edit


def _weight(evidence: Evidence, source: Source, statement: ast.Assign, name: str) -> int:
    """A list is empty when it is made, so its uses tell more."""
    scope = syntax.scope_of(source, statement)
    uses = [use for use in syntax.uses(scope, name) if syntax.scope_of(source, use) is scope]
    made = evidence.site(source, statement.value)
    graph = made.largest if made.has_graph and not evidence.is_trained(made) else 0
    return max(made.bytes, graph, *(evidence.site(source, use).bytes for use in uses))


def _ends_before_peak(evidence: Evidence, source: Source, statement: ast.stmt) -> bool:
    sites = [evidence.site(source, inner) for inner in syntax.find(statement, ast.stmt)]
    is_around = any(site.high == evidence.peak and site.rise for site in sites)
    return not is_around and 0 < max(site.first for site in sites) < evidence.profile.peak_tick


def _after_last_use(evidence: Evidence, source: Source, made: ast.stmt, name: str) -> Edit | None:
    statement, is_sure = made, True
    while True:
        for last in [statement, *syntax.following(source, statement)]:
            if isinstance(last, ast.Return | ast.Raise | ast.Break | ast.Continue):
                return None
            if not liveness.is_read_after(source, last, name):
                following = syntax.following(source, last)[:1]
                if any(isinstance(each, ast.Delete | ast.Return) for each in following):
                    return None
                if not _ends_before_peak(evidence, source, last):
                    return None
                return editing.then_run(
                    source, last, f"del {name}" if is_sure else f"{name} = None"
                )
        outer = next(
            (s for s in syntax.ancestors(source, statement) if isinstance(s, ast.stmt)), None
        )
        if not outer or isinstance(outer, syntax.Function | ast.ClassDef):
            return None
        statement, is_sure = outer, is_sure and isinstance(outer, ast.With)


def _is_running_at_peak(evidence: Evidence, source: Source, scope: syntax.Scope) -> bool:
    """Another file may read a module's variables, so only the main script's are released."""
    if isinstance(scope, ast.Module):
        return source.path == evidence.profile.main
    return any(evidence.holds_peak(evidence.site(source, s)) for s in syntax.find(scope, ast.stmt))


def _releases(evidence: Evidence, source: Source) -> Iterator[_Release]:
    for statement in syntax.find(source.tree, ast.Assign):
        site = evidence.site(source, statement)
        if not site.calls or not _is_running_at_peak(
            evidence, source, syntax.scope_of(source, statement)
        ):
            continue
        for name in (each.id for each in syntax.targets(statement) if isinstance(each, ast.Name)):
            if not evidence.is_worthwhile(size := _weight(evidence, source, statement, name)):
                continue
            with contextlib.suppress(Unpatchable):
                if edit := _after_last_use(evidence, source, statement, name):
                    yield _Release(name, size, edit)


def _change(source: Source, releases: list[_Release]) -> Change:
    names = list(dict.fromkeys(f"`{each.name}`" for each in releases))
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    subsets = [[each] for each in releases[:2]] + [releases[:n] for n in range(2, len(releases))]
    return Change(
        f"release {listed} after the last use",
        f"release {listed}",
        Cost.FREE,
        sum(each.bytes for each in releases),
        source,
        [each.edit for each in releases],
        weaker=lambda share: (_change(source, few) for few in subsets if len(few) < len(releases)),
    )


def dead_variables(evidence: Evidence) -> Iterator[Change]:
    """All at once, since two of them may hold one tensor."""
    for source in evidence.sources:
        distinct = {each.edit: each for each in _releases(evidence, source)}
        if largest := sorted(distinct.values(), key=lambda each: -each.bytes)[:_MOST_VARIABLES]:
            yield _change(source, largest)


def _last_tick(evidence: Evidence, source: Source, node: ast.AST) -> int:
    return max(evidence.site(source, inner).last for inner in ast.walk(node))


def _last_reader(evidence: Evidence, target: ast.expr) -> tuple[Source, ast.expr, int]:
    """Of anything with that name, and its time. A loop's or a branch's head has no time."""
    readers = []
    for source in evidence.sources:
        for node in syntax.find(source.tree, type(target)):
            is_read = isinstance(getattr(node, "ctx", None), ast.Load)
            if is_read and syntax.last_name(node) == syntax.last_name(target):
                tick = evidence.site(source, node).last
                tick = tick or _last_tick(evidence, source, syntax.statement_of(source, node))
                readers.append((source, node, tick))
    return max(readers, key=lambda each: each[2])


def _when_done(
    evidence: Evidence, source: Source, made: ast.Assign
) -> tuple[Source, ast.stmt, str]:
    """Where to delete what a statement has stored, and under which name."""
    target = made.targets[0]
    other, reader, tick = _last_reader(evidence, target)
    if isinstance(target, ast.Attribute) and tick:
        scope = syntax.scope_of(other, reader)
        last = next(each for each in scope.body if reader in ast.walk(each))
        return other, last, other.of(reader)
    block = [made, *syntax.following(source, made)]
    done = (each for each in block if _last_tick(evidence, source, each) >= tick)
    # A function that reads it ends within the last statement that began before that.
    began = [each for each in block if 0 < _last_tick(evidence, source, each) < tick]
    last = next(done, made)
    return source, began[-1] if began and reader not in ast.walk(last) else last, source.of(target)


def unread_again(evidence: Evidence) -> Iterator[Change]:
    """An attribute, or a variable that functions share, which the run never read again."""
    doubt = "code that the runs did not reach may read it"
    for source, made, site in evidence.each(ast.Assign):
        target, value = made.targets[0], evidence.site(source, made.value)
        if site.calls > 1 or not isinstance(target, ast.Name | ast.Attribute):
            continue
        if isinstance(target, ast.Name) and not liveness.is_shared(source, made, target.id):
            continue
        with contextlib.suppress(Unpatchable, ValueError, StopIteration):
            reader_source, reader, tick = _last_reader(evidence, target)
            size = max(value.bytes, evidence.site(reader_source, reader).bytes)
            # The reader may have handed it to code that still runs.
            statement = evidence.site(reader_source, syntax.statement_of(reader_source, reader))
            is_done = tick < evidence.profile.peak_tick and not evidence.holds_peak(statement)
            module = evidence.module(source, made.value)
            is_trained = module and any(each.trained for each in module.inside())
            if is_done and evidence.is_worthwhile(size) and not is_trained:
                other, last, name = _when_done(evidence, source, made)
                what = f"release `{name}` after the last use"
                if not isinstance(last, ast.Return):
                    edits = [editing.then_run(other, last, f"del {name}")]
                    yield Change(what, what, Cost.FREE, size, other, edits, doubt=doubt)


def stale_gradients(evidence: Evidence) -> Iterator[Change]:
    """The last step's gradients, which stay through the forward pass."""
    for source, call, site in evidence.each(ast.Call):
        if syntax.last_name(call) != "zero_grad" or not isinstance(call.func, ast.Attribute):
            continue
        owner = source.of(call.func.value)
        statement = syntax.statement_of(source, call)
        if ast.unparse(editing.keyword(call, "set_to_none") or call) == "False":
            size = sum(module.trained for module in evidence.profile.modules)
            edits = editing.set_keywords(source, call, {"set_to_none": "True"})
            what = "free the gradients in `zero_grad`, and do not fill them with zeros"
            yield Change(what, what, Cost.FREE, size, source, edits)
            continue
        steps = [
            each
            for each in syntax.following(source, statement)
            if isinstance(each, ast.Expr)
            and syntax.calls(each, "step")
            and owner in source.of(each)
        ]
        ran_before = [
            evidence.site(source, inner)
            for each in syntax.preceding(source, statement)
            for inner in syntax.find(each, ast.stmt)
        ]
        if steps and any(map(evidence.holds_peak, ran_before)):
            with contextlib.suppress(Unpatchable):
                edits = [
                    source.remove(statement),
                    editing.then_run(source, steps[-1], source.of(call)),
                ]
                what = f"call `{owner}.zero_grad()` right after the step"
                yield Change(what, what, Cost.FREE, site.freed, source, edits)
