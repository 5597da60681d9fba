"""A training step whose batch is taken in parts, with the gradients added up."""

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from whyoom.fix import syntax
from whyoom.fix.fitting import editing, liveness, rows
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import TORCH
from whyoom.fix.fitting.profile import Site
from whyoom.fix.source import Source, Unpatchable

_IGNORED_LABEL = "-100"


@dataclass(frozen=True)
class _Step:
    source: Source
    # What `backward` is called on.
    loss: ast.expr
    # From the first statement with a graph to the one with `backward`, without the next two.
    body: list[ast.stmt]
    # Those among them that clear the gradients, and that only read the results.
    before: list[ast.stmt]
    after: list[ast.stmt]
    sites: list[Site]


def _sites(evidence: Evidence, source: Source, statement: ast.stmt) -> list[Site]:
    return [evidence.site(source, node) for node in syntax.find(statement, ast.expr)]


def _differentiated(call: ast.Call) -> ast.expr:
    """In `x.backward()`, `scaler.scale(x).backward()` and `accelerator.backward(x)`."""
    owner = syntax.receiver(call)
    if call.args:
        return call.args[0]
    return (
        owner.args[0]
        if isinstance(owner, ast.Call) and syntax.last_name(owner) == "scale"
        else owner
    )


def _step(evidence: Evidence, source: Source, call: ast.Call) -> _Step:
    last = syntax.statement_of(source, call)
    body, skipped = [last], list[ast.stmt]()
    for statement in reversed(syntax.preceding(source, last)):
        names = liveness.stored_names(statement)
        is_needed = any(liveness.reads(each, name) for each in body for name in names)
        has_graph = any(site.has_graph for site in _sites(evidence, source, statement))
        # What is derived between two such statements has to be derived for each part.
        if is_needed and has_graph:
            between = [s for s in skipped if s.lineno < body[0].lineno and _feeds(s, body)]
            body = [statement, *reversed(between), *body]
        else:
            skipped.append(statement)
    others = [s for s in reversed(skipped) if s.lineno > body[0].lineno and s not in body]
    before = [each for each in others if syntax.calls(each, "zero_grad")]
    sites = [site for each in body for site in _sites(evidence, source, each)]
    if not all(editing.stands_alone(source, each) for each in [*body, *others]):
        raise Unpatchable
    after = [each for each in others if each not in before]
    return _Step(source, _differentiated(call), body, before, after, sites)


def _feeds(statement: ast.stmt, body: list[ast.stmt]) -> bool:
    return any(liveness.reads(each, n) for each in body for n in liveness.stored_names(statement))


def _ignored_label(evidence: Evidence, step: _Step) -> str | None:
    for statement in step.body:
        for call in syntax.find(statement, ast.Call):
            module = evidence.module(step.source, call.func)
            if given := editing.keyword(call, "ignore_index"):
                return step.source.of(given)
            if (
                module
                and str(module.settings.get("ignore_index", _IGNORED_LABEL)) != _IGNORED_LABEL
            ):
                return f"{step.source.of(call.func)}.ignore_index"
    return _IGNORED_LABEL if any(str(site.least) == _IGNORED_LABEL for site in step.sites) else None


def _is_sum(evidence: Evidence, step: _Step) -> bool:
    calls = [call for statement in step.body for call in syntax.find(statement, ast.Call)]
    modules = [evidence.module(step.source, call.func) for call in calls]
    texts = "".join(map(ast.unparse, step.body))
    is_summed = "reduction='sum'" in texts or any(
        m and m.settings.get("reduction") == "sum" for m in modules
    )
    return is_summed and not any(word in texts for word in ("/", "mean"))


def _shares(evidence: Evidence, step: _Step, inputs: list[rows.Input]) -> Iterator[str]:
    """A part's weight in the whole batch's loss, the likeliest first."""
    source = step.source
    if _is_sum(evidence, step):
        yield "1"
    first = inputs[0]
    whole = source.of(first.nodes[0])
    is_transformers = any("get_output_embeddings" in m.switches for m in evidence.profile.modules)
    ignored = _ignored_label(evidence, step)
    ignored = ignored or (_IGNORED_LABEL if first.is_mapping and is_transformers else None)
    labels = [
        (f'{each.name}["labels"]', f'{source.of(each.nodes[0])}["labels"]')
        if each.is_mapping
        else (each.name, source.of(each.nodes[0]))
        for each in inputs
        if each.is_mapping
        or getattr(evidence.site(source, each.nodes[0]).value, "dtype", "") == "int64"
    ]
    for call in (each for statement in step.body for each in syntax.find(statement, ast.Call)):
        module, given = evidence.module(source, call.func), editing.keyword(call, "weight")
        is_weighted = module and "CrossEntropyLoss" in module.classes and module.has_buffers
        if labels and not _ignored_label(evidence, step) and (is_weighted or given):
            weights = editing.operand(source, given) if given else f"{source.of(call.func)}.weight"
            yield " / ".join(f"{weights}[{each}].sum()" for each in labels[-1])
    if ignored and labels:
        # A language model predicts no label for its first position.
        is_causal = any(
            "CausalLM" in c or "LMHead" in c
            for m in evidence.profile.modules
            for c in m.classes[:1]
        )
        is_shifted = is_causal or any(
            f"{labels[-1][1]}[:, 1:]" in source.of(each) for each in step.body
        )
        counts = (f"({each}{'[:, 1:]' * is_shifted} != {ignored}).sum()" for each in labels[-1])
        yield " / ".join(counts)
    if first.is_mapping:
        yield f"len(next(iter({first.name}.values()))) / len(next(iter({whole}.values())))"
    elif first.dimension:
        yield f"{first.name}.size({first.dimension}) / {whole}.size({first.dimension})"
    else:
        yield f"len({first.name}) / len({whole})"


def _collected(evidence: Evidence, step: _Step, size: int) -> dict[str, bool]:
    """The variables that are read after the step, and for each whether it is a single number."""
    source, found = step.source, {}
    for name in sorted({name for each in step.body for name in liveness.stored_names(each)}):
        later = [*step.after, *syntax.following(source, step.body[-1])]
        is_read = any(liveness.reads(each, name) for each in step.after)
        if is_read or liveness.is_read_after(source, step.body[-1], name):
            uses = [use for each in [*step.body, *later] for use in syntax.uses(each, name)]
            shapes = [shape for use in uses if (shape := evidence.tensor(source, use)) is not None]
            if not shapes or shapes[-1][:1] not in ([], [size]):
                raise Unpatchable
            found[name] = not shapes[-1]
    return found


def _change(
    evidence: Evidence, step: _Step, inputs: list[rows.Input], share: str, parts: int
) -> Change:
    source = step.source
    sized = evidence.site(source, inputs[0].nodes[0]).value
    shape = (sized and (sized.shape or sized.shapes[0])) or [0]
    size = shape[inputs[0].dimension]
    parts = min(parts, size)
    collected = _collected(evidence, step, size)
    lists = {name: syntax.fresh_name(source, f"{name}_parts") for name in collected}
    weight = syntax.fresh_name(source, "share")
    scaled = "" if share == "1" else f" * {weight}"
    renamed = rows.replacements(inputs)
    loss = editing.rewritten(source, step.loss, renamed)
    is_receiver = isinstance(source.parents[step.loss], ast.Attribute)
    if isinstance(step.loss, ast.BinOp):
        loss = f"({loss})"
    if scaled:
        inside = set(ast.walk(step.loss))
        renamed = {node: text for node, text in renamed.items() if node not in inside}
        renamed[step.loss] = f"({loss}{scaled})" if is_receiver else loss + scaled

    def moved(statements: list[ast.stmt]) -> list[str]:
        texts = [(each, editing.rewritten(source, each, renamed)) for each in statements]
        return [line for each, text in texts for line in editing.lines_of(source, each, text)]

    loop, needs = rows.loop_over(source, inputs, parts)
    body = [f"{weight} = {share}"] * bool(scaled) + moved(step.body)
    # The mean over a part whose labels are all ignored is not a number.
    weighted = scaled + f" if {weight} else 0" * ("!=" in share)
    body += [
        f"{lists[n]}.append({n}.detach(){weighted * is_number})"
        for n, is_number in collected.items()
    ]
    lines = [*moved(step.before), *(f"{each} = []" for each in lists.values())]
    lines += [f"{loop}:", *editing.deeper(body)]
    lines += [
        f"{n} = {'sum' if is_number else 'torch.cat'}({lists[n]})"
        for n, is_number in collected.items()
    ]
    old = [*step.body, *step.before, *step.after]
    edits = [source.before(step.body[0], *lines, *moved(step.after)), *map(source.remove, old)]
    activations = (
        evidence.peak - min((site for site in step.sites if site.high), key=lambda s: s.first).start
    )
    return Change(
        f"take the batch in {parts} parts, and add up their gradients",
        f"accumulate {ast.unparse(step.loss)} {share}",
        Cost.RANDOM_PARTS if any(site.is_random for site in step.sites) else Cost.PARTS,
        activations - activations // size,
        source,
        edits,
        [*needs, *[TORCH] * (not all(collected.values()))],
        stronger=lambda: (
            _change(evidence, step, inputs, share, 2 * parts) if parts < size else None
        ),
    )


def _changes(evidence: Evidence, step: _Step) -> Iterator[Change]:
    source = step.source
    work = [site for site in step.sites if site.high]
    if not any(map(evidence.holds_peak, work)) or any(site.mixes_rows for site in work):
        return
    operands = [
        value.shape or value.shapes[0]
        for node in syntax.find(step.body[0], ast.expr)
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        and (value := evidence.site(source, node).value)
        and value.kind in ("tensor", "mapping")
        and not value.is_parameter
        and not evidence.site(source, node).has_graph
        and (value.shape or value.shapes)
    ]
    shapes = [shape for shape in operands if shape] or [[0]]
    # Sequences that have time as their first dimension differ in that one.
    firsts, seconds = ({tuple(shape[n : n + 1]) for shape in shapes} for n in (0, 1))
    dimension = int(len(firsts) > 1 and len(seconds) == 1 and () not in seconds)
    size = shapes[0][dimension]
    if size > 1 and (inputs := rows.inputs_of(evidence, source, step.body, size, dimension)):
        parts = evidence.parts_for(evidence.peak - min(work, key=lambda site: site.first).start)
        for share in list(_shares(evidence, step, inputs))[:2]:
            yield _change(evidence, step, inputs, share, parts)


def in_loop(evidence: Evidence) -> Iterator[Change]:
    for source, call, _ in evidence.each(ast.Call):
        if syntax.last_name(call) == "backward":
            with contextlib.suppress(Unpatchable):
                step = _step(evidence, source, call)
                # Within our own loop, the loss is a share already.
                if not any("_part" in ast.unparse(each) for each in step.body):
                    yield from _changes(evidence, step)
