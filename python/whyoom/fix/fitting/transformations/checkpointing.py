"""Activation checkpointing, of the calls and layers that keep most for the backward pass."""

import ast
import contextlib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import CONTEXTLIB, FUNCTOOLS, Need, checkpoint_name
from whyoom.fix.fitting.profile import Module, Site
from whyoom.fix.source import Edit, Source, Unpatchable

_SWITCHES = {
    "gradient_checkpointing_enable": '{"use_reentrant": False}',
    "enable_gradient_checkpointing": "",
    "set_grad_checkpointing": "",
}
# A library's own switch goes before a patch of ours that saves as much.
_PREFERRED = 1.25
# So does a call in a loop, which can be checkpointed in only some of the iterations.
_IN_LOOP = 1.1
_MOST_STACKS = 6
_WITH_BUFFERS = '''
def checkpoint_keeping_buffers(module, *args, **kwargs):
\t"""Checkpoints a module. Its second pass leaves BatchNorm's statistics as they were."""

\t@contextlib.contextmanager
\tdef second_pass():
\t\tsaved = [buffer.clone() for buffer in module.buffers()]
\t\ttry:
\t\t\tyield
\t\tfinally:
\t\t\tfor buffer, value in zip(module.buffers(), saved):
\t\t\t\tbuffer.data.copy_(value)

\tkwargs.update(use_reentrant=False, context_fn=lambda: (contextlib.nullcontext(), second_pass()))
\treturn {checkpoint}(type(module).forward, module, *args, **kwargs)
'''
_SEGMENTS = """
def checkpoint_segments(layers, size, x):
\tfor start in range(0, len(layers), size):
\t\tx = checkpoint_keeping_buffers(layers[start : start + size], x)
\treturn x
"""


def _keeping_buffers(source: Source) -> Need:
    name, need = checkpoint_name(source)
    return Need(_WITH_BUFFERS.replace("{checkpoint}", name), (CONTEXTLIB, need))


def _counts(total: int, share: float) -> Iterable[int]:
    """Numbers of layers to try, from the one that should just do. The last layer saves nothing."""
    first = max(math.ceil((total - 1) * share), 1)
    return range(first, total, max((total - first) // 3, 1))[:3]


def _fewer(total: int, make: Callable[[int], Change]) -> Callable[[float], Iterator[Change]]:
    def weaker(share: float) -> Iterator[Change]:
        with contextlib.suppress(Unpatchable):
            yield from map(make, _counts(total, share))

    return weaker


def _saves(sites: Sequence[Site]) -> int:
    """The largest is computed again in the backward pass, and takes its room then."""
    return sum(site.saved for site in sites) - max(site.largest for site in sites) // 2


def _keeps(evidence: Evidence, site: Site) -> bool:
    return evidence.leads_to_peak(site) and site.saved > 0


def _stacks(evidence: Evidence, root: Module) -> Iterator[tuple[tuple[str, ...], list[Module]]]:
    """The lists and sequences of layers within a module."""
    for path, module in root.walk():
        children = list(module.children.values())
        is_list = {"ModuleList", "Sequential"} & set(module.classes)
        if is_list and sum(_keeps(evidence, each.site) for each in children) > 1:
            yield path, children


def switches(evidence: Evidence) -> Iterator[Change]:
    for source, statement, name, module in evidence.named_modules():
        stacks = [[each.site for each in layers] for _, layers in _stacks(evidence, module)]
        switch = next((each for each in module.switches if each in _SWITCHES), None)
        if not (switch and stacks):
            continue
        size = round(sum(map(_saves, stacks)) * _PREFERRED)
        for other, call, _ in evidence.each(ast.Call):
            if syntax.last_name(call).endswith(("TrainingArguments", "SFTConfig", "DPOConfig")):
                edits = editing.set_keywords(other, call, {"gradient_checkpointing": "True"})
                what = "set `gradient_checkpointing=True`"
                yield Change(what, what, Cost.RECOMPUTED, size + 1, other, edits)
        edit = editing.then_run(source, statement, f"{name}.{switch}({_SWITCHES[switch]})")
        what = f"call `{name}.{switch}()`"
        yield Change(what, what, Cost.RECOMPUTED, size, source, [edit])


def _checkpointed(evidence: Evidence, source: Source, call: ast.Call) -> tuple[str, Need]:
    arguments = [source.of(call.func), *map(source.of, editing.arguments(call))]
    if evidence.site(source, call).mixes_rows:
        if not evidence.module(source, call.func):
            raise Unpatchable
        return f"checkpoint_keeping_buffers({', '.join(arguments)})", _keeping_buffers(source)
    name, need = checkpoint_name(source)
    return f"{name}({', '.join(arguments)}, use_reentrant=False)", need


def _first_iterations(source: Source, call: ast.Call, text: str, count: int) -> list[Edit]:
    statement = syntax.statement_of(source, call)
    loop = source.parents[statement]
    if not isinstance(loop, ast.For) or getattr(statement, "value", None) is not call:
        raise Unpatchable
    edits = []
    if syntax.last_name(loop.iter) == "enumerate" and isinstance(loop.target, ast.Tuple):
        index = source.of(loop.target.elts[0])
    else:
        index = syntax.fresh_name(source, "depth")
        edits = [
            source.replace(loop.target, f"{index}, {editing.operand(source, loop.target)}"),
            source.replace(loop.iter, f"enumerate({source.of(loop.iter)})"),
        ]
    return [*edits, source.replace(call, f"{text} if {index} < {count} else {source.of(call)}")]


def _repeated(
    evidence: Evidence, source: Source, call: ast.Call, count: int | None = None
) -> Change:
    """A call that runs many times in one step, or only its first `count` in a loop."""
    site = evidence.site(source, call)
    text, need = _checkpointed(evidence, source, call)
    key = f"checkpoint {editing.quoted(call)}"
    if count:
        what = f"{key} in the first {count} of {site.kept_calls} iterations"
        edits = _first_iterations(source, call, text, count)
        return Change(what, key, Cost.RECOMPUTED, 0, source, edits, [need])
    weaker = _fewer(site.kept_calls, lambda fewer: _repeated(evidence, source, call, fewer))
    edits = [source.replace(call, text)]
    is_in_loop = isinstance(source.parents[syntax.statement_of(source, call)], ast.For)
    size = round(_saves([site]) * (_IN_LOOP if is_in_loop else 1))
    return Change(key, key, Cost.RECOMPUTED, size, source, edits, [need], weaker=weaker)


def _several(evidence: Evidence, source: Source, chosen: Sequence[ast.Call]) -> Change:
    """Calls that follow one another in a function, the largest first."""
    forms = [_checkpointed(evidence, source, call) for call in chosen]
    sites = [evidence.site(source, call) for call in chosen]
    names = ", ".join(editing.quoted(call.func) for call in sorted(chosen, key=source.span))

    def weaker(share: float) -> Iterator[Change]:
        sums = list(itertools.accumulate(site.saved for site in sites))
        enough = [n for n, size in enumerate(sums[:-1], 1) if size >= share * sums[-1]]
        return (_several(evidence, source, chosen[:n]) for n in enough[:2])

    return Change(
        f"checkpoint {names}",
        f"checkpoint {names}",
        Cost.RECOMPUTED,
        _saves(sites),
        source,
        [source.replace(call, text) for call, (text, _) in zip(chosen, forms, strict=True)],
        [need for _, need in forms],
        weaker=weaker,
    )


def _is_candidate(evidence: Evidence, source: Source, call: ast.Call) -> bool:
    """A module or a function of the program's, and no single operation."""
    is_own = evidence.is_own_function(call)
    is_ours = syntax.last_name(call).startswith("checkpoint")
    site = evidence.site(source, call)
    is_callable = evidence.module(source, call.func) or (is_own and not is_ours)
    return bool(
        is_callable and _keeps(evidence, site) and site.has_graph and evidence.is_trained(site)
    )


def calls(evidence: Evidence) -> Iterator[Change]:
    by_scope: dict[tuple[Source, ast.AST], list[ast.Call]] = defaultdict(list)
    for source, call, site in evidence.each(ast.Call):
        if _is_candidate(evidence, source, call):
            by_scope[source, syntax.scope_of(source, call)].append(call)
            with contextlib.suppress(Unpatchable):
                if site.kept_calls > 1:
                    yield _repeated(evidence, source, call)
    forward = max((s.high for _, _, s in evidence.each(ast.Call) if s.has_graph), default=0)
    for (source, _), found in by_scope.items():
        # Of nested calls, the inner one: the edits must not overlap.
        inner = [c for c in found if not any(o is not c and o in ast.walk(c) for o in found)]
        saved = {call: evidence.site(source, call).saved for call in inner}
        large = [call for call in inner if saved[call] > max(saved.values()) / 8]
        large.sort(key=saved.__getitem__, reverse=True)
        # One call alone is all there again in the backward pass, so only what follows it gains.
        later = forward - evidence.site(source, large[0]).high
        with contextlib.suppress(Unpatchable):
            if len(large) > 1 or evidence.is_worthwhile(later):
                yield _several(evidence, source, large)


def _of_layers(
    source: Source,
    statement: ast.stmt,
    stacks: list[str],
    sites: list[Site],
    count: int | None = None,
) -> Change:
    listed = ", ".join(f"`{each}`" for each in stacks)
    layers = stacks[0] if len(stacks) == 1 else f"[{', '.join(f'*{each}' for each in stacks)}]"
    layer = syntax.fresh_name(source, "layer")
    if any(site.mixes_rows for site in sites):
        function, need = f"checkpoint_keeping_buffers, {layer}", _keeping_buffers(source)
    else:
        name, need = checkpoint_name(source)
        function = f"{name}, {layer}.forward, use_reentrant=False"
    edit = source.after(
        editing.with_its_line(source, statement),
        f"for {layer} in {layers}{f'[:{count}]' if count else ''}:",
        f"\t{layer}.forward = functools.partial({function})",
    )
    some = f"the first {count} of " if count else ""
    return Change(
        f"checkpoint {some}the {len(sites)} layers in {listed}",
        f"checkpoint the layers in {listed}",
        Cost.RECOMPUTED,
        # A patch at the call is easier to read, so that goes first.
        round(_saves(sites) / _PREFERRED),
        source,
        [edit],
        [FUNCTOOLS, need],
        weaker=_fewer(
            len(sites), lambda fewer: _of_layers(source, statement, stacks, sites, fewer)
        ),
    )


def _in_segments(evidence: Evidence, source: Source, call: ast.Call, module: Module) -> Change:
    """A flat sequence of small layers, none of which keeps more than its own result."""
    site = evidence.site(source, call)
    segments = max(round(math.sqrt(len(module.children))), 2)
    if site.mixes_rows:
        size = math.ceil(len(module.children) / segments)
        text = f"checkpoint_segments({source.of(call.func)}, {size}, {source.of(call.args[0])})"
        needs = [Need(_SEGMENTS, (_keeping_buffers(source),))]
    else:
        arguments = f"{source.of(call.func)}, {segments}, {source.of(call.args[0])}"
        text = f"checkpoint_sequential({arguments}, use_reentrant=False)"
        needs = [Need("from torch.utils.checkpoint import checkpoint_sequential")]
    what = f"checkpoint {editing.quoted(call.func)} in {segments} segments"
    size = site.saved * (segments - 1) // (segments + 1)
    return Change(what, what, Cost.RECOMPUTED, size, source, [source.replace(call, text)], needs)


def _outermost(
    evidence: Evidence, module: Module, passed: set[tuple[str, ...]]
) -> dict[tuple[str, ...], list[Module]]:
    found: dict[tuple[str, ...], list[Module]] = {}
    for path, stack in _stacks(evidence, module):
        is_nested = any(path[: len(outer)] == outer for outer in found)
        saves = _saves([each.site for each in stack])
        if not is_nested and path not in passed and evidence.is_worthwhile(saves):
            found[path] = stack
    return found


def layers(evidence: Evidence) -> Iterator[Change]:
    """Those that are called from a library's code, where there is no call to patch."""
    for source, statement, name, module in evidence.named_modules():
        # The stages of a model, and then the blocks within those.
        stages = _outermost(evidence, module, set())
        for found in filter(None, [stages, _outermost(evidence, module, set(stages))]):
            stacks = [editing.path_within(name, path) for path in found]
            sites = [each.site for stack in found.values() for each in stack]
            with contextlib.suppress(Unpatchable):
                if len(stacks) <= _MOST_STACKS:
                    yield _of_layers(source, statement, stacks, sites)
    for source, call, site in evidence.each(ast.Call):
        callee = evidence.module(source, call.func)
        is_flat = callee and callee.classes[0] == "Sequential" and len(callee.children) > 3
        if callee and is_flat and call.args and _keeps(evidence, site) and site.has_graph:
            yield _in_segments(evidence, source, call, callee)
