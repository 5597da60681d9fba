"""Graphs that no backward pass uses, and gradients that no optimizer reads."""

import ast
import contextlib
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import TORCH
from whyoom.fix.fitting.profile import Module, Site
from whyoom.fix.source import Edit, Source, Unpatchable

_MOST_FROZEN = 3
_OPTIMIZERS = r"add_param_group|SGD|Adam\w*|RMSprop|Adagrad|Adadelta|Adafactor|LBFGS|[NR]Adam"


def _is_unused(evidence: Evidence, site: Site) -> bool:
    """Where the run failed, the backward pass may have been still to come."""
    is_cut_off = evidence.requested is not None and site.ran_in_training
    return site.has_graph and not site.is_differentiated and not is_cut_off


def _without_graph(evidence: Evidence, source: Source, call: ast.Call) -> list[Edit]:
    statement = syntax.statement_of(source, call)
    others = [evidence.site(source, node) for node in syntax.find(statement, ast.expr)]
    if not any(site.is_differentiated for site in others):
        return editing.within(source, [statement], "torch.no_grad()")
    between = syntax.ancestors(source, call)
    if any(
        isinstance(each, ast.comprehension | ast.Lambda | ast.IfExp) or hasattr(each, "generators")
        for each in between
    ):
        raise Unpatchable
    name = syntax.fresh_name(source, f"{syntax.last_name(call)}_output")
    lines = editing.lines_of(source, statement, f"{name} = {source.of(call)}")
    hoisted = source.before(statement, "with torch.no_grad():", *editing.deeper(lines))
    return [hoisted, source.replace(call, name)]


def unused_graphs(evidence: Evidence) -> Iterator[Change]:
    """The outermost call is offered first, since it ran first."""
    backward = evidence.unreached("backward|grad")
    calls = sorted(evidence.each(ast.Call), key=lambda each: each[2].first)
    covered: set[ast.stmt] = set()
    for source, call, site in calls:
        statement = syntax.statement_of(source, call)
        is_relevant = evidence.leads_to_peak(site) or site.first < evidence.profile.peak_tick
        if not (_is_unused(evidence, site) and is_relevant) or statement in covered:
            continue
        size = site.rise if evidence.holds_peak(site) else site.largest
        if evidence.is_worthwhile(size - site.bytes):
            covered.add(statement)
            with contextlib.suppress(Unpatchable):
                what = f"run {editing.quoted(call)} under `torch.no_grad()`"
                edits = _without_graph(evidence, source, call)
                doubt = backward and f"the runs did not reach {backward}"
                yield Change(what, what, Cost.FREE, size, source, edits, [TORCH], doubt=doubt)


def shared_with_evaluation(evidence: Evidence) -> Iterator[Change]:
    """One loop for both, with `if training:` around the backward pass alone."""
    for source, call, site in evidence.each(ast.Call):
        guard = source.parents[syntax.statement_of(source, call)]
        if syntax.last_name(call) != "backward" or not isinstance(guard, ast.If):
            continue
        forward = [
            (each, evidence.site(source, each.value))
            for each in syntax.preceding(source, guard)
            if isinstance(each, ast.Assign) and evidence.site(source, each.value).has_graph
        ]
        if forward and forward[0][1].calls > site.calls and evidence.leads_to_peak(forward[0][1]):
            with contextlib.suppress(Unpatchable):
                context = f"torch.set_grad_enabled(bool({source.of(guard.test)}))"
                if isinstance(guard.test, ast.Compare):
                    context = f"torch.set_grad_enabled({source.of(guard.test)})"
                edits = editing.within(source, [forward[0][0]], context)
                what = f"record a graph only if {editing.quoted(guard.test)}"
                yield Change(what, what, Cost.FREE, forward[0][1].largest, source, edits, [TORCH])


def _wholly(module: Module, idle: bool, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The largest parts of a module that are all idle, or all trained."""
    inside = module.inside()
    has_idle, has_trained = any(m.idle for m in inside), any(m.trained for m in inside)
    if has_idle != has_trained:
        yield from [path] if has_idle == idle else []
    elif has_idle:
        if module.trained and not idle:
            raise Unpatchable
        for name, child in module.children.items():
            yield from _wholly(child, idle, (*path, name))


def _freezing(name: str, module: Module) -> tuple[str, list[str]]:
    frozen = [editing.path_within(name, path) for path in _wholly(module, idle=True)]
    if len(frozen) <= _MOST_FROZEN:
        listed = " and ".join(f"`{each}`" for each in frozen)
        return listed, [f"{each}.requires_grad_(False)" for each in frozen]
    trained = [editing.path_within(name, path) for path in _wholly(module, idle=False)]
    if len(trained) > _MOST_FROZEN:
        raise Unpatchable
    lines = [f"{name}.requires_grad_(False)", *(f"{each}.requires_grad_(True)" for each in trained)]
    return f"the rest of `{name}`", lines


def _once_it_is_built(evidence: Evidence, source: Source, made: ast.stmt) -> ast.stmt:
    """A model's head is often replaced after it is made, but not after its optimizer is."""
    for statement in syntax.following(source, made):
        value = evidence.site(source, getattr(statement, "value", statement)).value
        if isinstance(statement, ast.Assign) and value and value.kind == "optimizer":
            return statement
    return made


def untrained_modules(evidence: Evidence) -> Iterator[Change]:
    if not any(module.trained for module in evidence.profile.modules):
        return
    optimizer = evidence.unreached(_OPTIMIZERS)
    named = sorted(evidence.named_modules(), key=lambda each: -len(each[3].inside()))
    covered: set[Module] = set()
    for source, statement, name, module in named:
        idle = {each for each in module.inside() if each.idle} - covered
        if not idle:
            continue
        covered |= idle
        with contextlib.suppress(Unpatchable):
            listed, lines = _freezing(name, module)
            last = _once_it_is_built(evidence, source, statement)
            size = sum(each.idle + max(each.site.kept, 0) for each in idle)
            what = f"freeze {listed}, which no optimizer updates"
            edits = [editing.then_run(source, last, line) for line in lines]
            doubt = optimizer and f"the runs did not reach {optimizer}"
            if lines:
                yield Change(what, what, Cost.FREE, size, source, edits, doubt=doubt)
