"""A large computation with a small result, taken in slices."""

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from whyoom.fix import syntax
from whyoom.fix.fitting import editing, liveness, rows
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import TORCH, checkpoint_name
from whyoom.fix.fitting.profile import Site
from whyoom.fix.source import Source, Unpatchable

_MOST_OFFERED = 4
_MEANS = (
    "mean",
    "mse_loss",
    "l1_loss",
    "cross_entropy",
    "nll_loss",
    "binary_cross_entropy_with_logits",
)


@dataclass(frozen=True)
class _Region:
    """An expression, and the earlier statements that make the large values which it reduces."""

    source: Source
    statements: list[ast.stmt]
    result: ast.expr
    sites: list[Site]
    # What it adds to the peak.
    bytes: int
    # The arguments that are computed first: they are made from no tensor, or in slices BatchNorm
    # or dropout would give others. Then what was measured of the call is partly theirs.
    whole: list[ast.expr]
    is_unsure: bool


@dataclass(frozen=True)
class _Slicing:
    region: _Region
    inputs: list[rows.Input]
    # The result's dimension that the slices make up, or None if they are summed.
    dimension: int | None
    size: int


def _changed_names(statement: ast.stmt) -> set[str]:
    """Also in place: `x.relu_()` and `x[i] = 0`."""
    if isinstance(statement, ast.Expr) and syntax.last_name(statement.value).endswith("_"):
        return {each.id for each in syntax.find(statement, ast.Name)[:1]}
    return {
        each.id
        for target in syntax.targets(statement)
        for each in syntax.find(target, ast.Name)[:1]
    }


def _feeders(evidence: Evidence, source: Source, result: ast.expr) -> list[ast.stmt]:
    last = syntax.statement_of(source, result)
    least = 2 * evidence.site(source, result).bytes
    inside = set(ast.walk(result))
    outside: list[ast.AST] = [n for n in syntax.find(last, ast.Name) if n not in inside]
    chosen: list[ast.stmt] = []
    for statement in reversed(syntax.preceding(source, last)):
        names = _changed_names(statement)
        site = evidence.site(source, getattr(statement, "value", statement))
        is_needed = any(liveness.reads(each, name) for each in [result, *chosen] for name in names)
        is_private = not any(
            any(liveness.reads(each, name) for each in outside)
            or (
                name not in liveness.stored_names(last)
                and liveness.is_read_after(source, last, name)
            )
            for name in names
        )
        size = max(site.bytes, site.rise)
        if is_needed and is_private and size > least and evidence.is_worthwhile(size):
            later = {name for each in outside for name in liveness.stored_names(each)}
            if not any(liveness.reads(statement, name) for name in later):
                chosen.insert(0, statement)
                continue
        outside.append(statement)
    return chosen


def _unsliceable(evidence: Evidence, source: Source, result: ast.expr) -> list[ast.expr]:
    def is_whole(argument: ast.expr) -> bool:
        site = evidence.site(source, argument)
        inner = [evidence.site(source, node).shape for node in syntax.find(argument, ast.expr)[1:]]
        is_made_here = isinstance(argument, ast.Call) and site.value and not any(inner)
        return bool(site.mixes_rows or site.is_random or is_made_here)

    given = editing.arguments(result) if isinstance(result, ast.Call) else []
    values = [each.value if isinstance(each, ast.keyword) else each for each in given]
    return list(filter(is_whole, values))


def _regions(evidence: Evidence) -> Iterator[_Region]:
    for source, result, site in evidence.each(ast.expr):
        statement = syntax.statement_of(source, result)
        if (
            not site.value
            or isinstance(result, ast.Name)
            or site.value.kind not in ("tensor", "sequence")
        ):
            continue
        so_far = [*syntax.preceding(source, statement), statement]
        if not any(evidence.leads_to_peak(evidence.site(source, each)) for each in so_far):
            continue
        between = list(syntax.ancestors(source, result))
        if any(hasattr(each, "generators") or isinstance(each, ast.Lambda) for each in between):
            feeders = []
        else:
            feeders = _feeders(evidence, source, result)
        for statements in [feeders[first:] for first in range(len(feeders), -1, -1)]:
            nodes = [node for each in (*statements, result) for node in syntax.find(each, ast.expr)]
            whole = [] if statements else _unsliceable(evidence, source, result)
            nodes = [node for node in nodes if not any(node in ast.walk(each) for each in whole)]
            sites = [each for node in nodes if (each := evidence.site(source, node)).high]
            is_ours = any(syntax.calls(each, "checkpoint.*") for each in (*statements, result))
            # A call's own measurements include its arguments'.
            given = [evidence.site(source, each) for each in whole]
            is_unsure = any(each.mixes_rows or each.is_random for each in given)
            own = [each for each in sites if not (is_unsure and each is site)]
            if not sites or is_ours or any(each.mixes_rows for each in own):
                continue
            start = min(sites, key=lambda each: each.first).start
            is_kept = evidence.is_trained(site) and evidence.leads_to_peak(site)
            if is_kept or any(map(evidence.holds_peak, sites)):
                size = max(each.high for each in sites) - start
                yield _Region(
                    source, statements, result, sites, size - 2 * site.bytes, whole, is_unsure
                )


def _nodes(region: _Region) -> list[ast.expr]:
    code = [*region.statements, region.result]
    return [node for each in code for node in syntax.find(each, ast.expr)]


def _is_own(evidence: Evidence, source: Source, node: ast.expr) -> bool:
    """A call of a module, or of a function of the program's: nothing is known of what it does."""
    if not isinstance(node, ast.Call):
        return False
    return evidence.is_own_function(node) or bool(evidence.module(source, node.func))


def _slicings(evidence: Evidence, region: _Region) -> Iterator[_Slicing]:
    source, result = region.source, region.result
    code = [*region.statements, result]
    value = evidence.site(source, result).value
    if not value:
        return
    if value.kind == "sequence":
        outer = source.parents[result]
        is_unpacked = len(syntax.targets(outer)) > 1 or syntax.last_name(outer) == "sum"
        is_alike = all(value.shapes) or all(each == [] for each in value.shapes)
        shape = value.shapes[0] if is_unpacked and is_alike else None
    else:
        shape = value.shape
    if shape == []:
        module = evidence.module(source, getattr(result, "func", result))
        is_loss = module and "_Loss" in module.classes
        if not (
            syntax.last_name(result) in ("sum", *_MEANS)
            or is_loss
            or _is_own(evidence, source, result)
        ):
            return
        shapes = [evidence.site(source, node) for node in _nodes(region)]
        sizes = dict(
            enumerate(max(shapes, key=lambda site: site.bytes * bool(site.shape)).shape[:1])
        )
    else:
        sizes = dict(enumerate(shape[: max(len(shape) - 1, 1)] if shape else []))
    # Rows are the likeliest to be independent. Of the other dimensions, the longest.
    for dimension, size in sorted(sizes.items(), key=lambda each: (bool(each[0]), -each[1]))[:2]:
        if size > 1 and (
            inputs := rows.inputs_of(evidence, source, code, size, dimension, region.whole)
        ):
            slicing = _Slicing(region, inputs, dimension if shape else None, size)
            # In a product of two inputs, only the first one's rows are the result's.
            first = replace(slicing, inputs=[replace(inputs[0], nodes=inputs[0].nodes[:1])])
            is_square = any(site.shape.count(size) > 1 for site in region.sites)
            yield first if is_square else slicing


def _combined(slicing: _Slicing, statement: ast.stmt, part: str, loop: str, is_many: bool) -> str:
    source = slicing.region.source
    # The share names its input again, so that must not be one that is computed.
    first = min(slicing.inputs, key=lambda each: isinstance(each.nodes[0], ast.Call))
    if slicing.dimension is None:
        result = slicing.region.result
        if syntax.last_name(result) != "sum" and "'sum'" not in ast.unparse(result):
            if first.is_mapping or first.dimension or isinstance(first.nodes[0], ast.Call):
                raise Unpatchable
            share = f" * len({first.name}) / len({source.of(first.nodes[0])})"
            part = f"[mean{share} for mean in {part}]" if is_many else part + share
        if is_many:
            return editing.called(source, statement, "map(sum, zip(*[", [part, loop], "]))")
        return editing.called(source, statement, "sum(", [part, loop], ")")
    along = f", dim={slicing.dimension}" * bool(slicing.dimension)
    if is_many:
        opening = f"[torch.cat(parts{along}) for parts in zip(*["
        return editing.called(source, statement, opening, [part, loop], "])]")
    return editing.called(source, statement, "torch.cat([", [part, loop], f"]{along})")


def _function(evidence: Evidence, slicing: _Slicing, name: str) -> tuple[list[str], list[str]]:
    """Its lines and its parameters. A backward pass may run it again when the variables around it
    have new values, so the tensors among those are passed in."""
    source, region = slicing.region.source, slicing.region
    parts = rows.replacements(slicing.inputs)
    parameters = [each.name for each in slicing.inputs]
    stored: set[str] = set()
    replaced = {inner for node in parts for inner in ast.walk(node)}
    for piece in [*region.statements, region.result]:
        for node in syntax.find(piece, ast.Name):
            is_free = (
                node.id not in stored and node not in replaced and isinstance(node.ctx, ast.Load)
            )
            if is_free and evidence.tensor(source, node) is not None:
                parameters.append(node.id)
        stored |= liveness.stored_names(piece)
    parameters = list(dict.fromkeys(parameters))
    last = syntax.statement_of(source, region.result)
    body = [
        line
        for each in region.statements
        for line in editing.lines_of(source, each, editing.rewritten(source, each, parts))
    ]
    body += editing.lines_of(
        source, last, f"return {editing.rewritten(source, region.result, parts)}"
    )
    return [f"def {name}({', '.join(parameters)}):", *editing.deeper(body), ""], parameters


def _change(evidence: Evidence, slicing: _Slicing, parts: int) -> Change:
    source, region, result = slicing.region.source, slicing.region, slicing.region.result
    parts = min(parts, slicing.size)
    site, statement = evidence.site(source, result), syntax.statement_of(source, result)
    is_trained = evidence.is_trained(site)
    loop, needs = rows.loop_over(source, slicing.inputs, parts)
    renamed = rows.replacements(slicing.inputs)
    part, edits = editing.rewritten(source, result, renamed), []
    is_plain_call = (
        isinstance(result, ast.Call)
        and evidence.module(source, result.func)
        and not any(syntax.find(each, ast.Call) for each in (*result.args, *result.keywords))
    )
    callable_and_arguments = []
    if region.statements or (is_trained and not is_plain_call):
        stem = next((syntax.last_name(each) for each in syntax.targets(statement)), "")
        name = syntax.fresh_name(source, f"{stem.strip('_') or 'result'}_of_part")
        lines, parameters = _function(evidence, slicing, name)
        edits = [*map(source.remove, region.statements), source.before(statement, *lines)]
        part, callable_and_arguments = f"{name}({', '.join(parameters)})", [name, *parameters]
    elif isinstance(result, ast.Call):
        pieces = [result.func, *editing.arguments(result)]
        callable_and_arguments = [editing.rewritten(source, each, renamed) for each in pieces]
    elif isinstance(result, ast.BinOp):
        part = f"({part})" if slicing.dimension is None else part
    if is_trained:
        function, need = checkpoint_name(source)
        part = f"{function}({', '.join(callable_and_arguments)}, use_reentrant=False)"
        needs.append(need)
    is_many = bool(site.value and site.value.kind == "sequence")
    edits.append(source.replace(result, _combined(slicing, statement, part, loop, is_many)))
    subject = editing.quoted(
        getattr(region.statements[0], "value", result) if region.statements else result
    )
    cost = Cost.RECOMPUTED_PARTS if is_trained else Cost.PARTS
    if region.is_unsure:
        cost = Cost.UNSURE_PARTS
    elif any(each.is_random for each in region.sites):
        cost = Cost.RANDOM_PARTS
    if slicing.dimension != 0 and any(_is_own(evidence, source, node) for node in _nodes(region)):
        cost = max(cost, Cost.UNSURE_PARTS)
    return Change(
        f"take {subject} in {parts} {'checkpointed ' * is_trained}slices",
        f"slices of {ast.unparse(result)} {len(region.statements)} {slicing.dimension}",
        cost,
        region.bytes - region.bytes // slicing.size,
        source,
        edits,
        [TORCH, *needs],
        stronger=lambda: _change(evidence, slicing, 4 * parts) if parts < slicing.size else None,
    )


def _rank(evidence: Evidence, region: _Region) -> tuple[int, int, int]:
    """Of those that save about as much, the shortest."""
    length = len(ast.unparse(region.result))
    return -round(16 * region.bytes / evidence.peak), len(region.statements), length


def of_calls(evidence: Evidence) -> Iterator[Change]:
    regions = [each for each in _regions(evidence) if evidence.is_worthwhile(each.bytes)]
    offered: list[Change] = []
    for region in sorted(regions, key=lambda each: _rank(evidence, each)):
        for slicing in _slicings(evidence, region) if len(offered) < _MOST_OFFERED else ():
            is_trained = evidence.is_trained(evidence.site(region.source, region.result))
            with contextlib.suppress(Unpatchable):
                parts = evidence.parts_for(region.bytes) * (2 if is_trained else 1)
                change = _change(evidence, slicing, parts)
                saves = min([change.saves, *(each.saves - 1 for each in offered)])
                offered.append(replace(change, saves=saves))
    yield from offered
