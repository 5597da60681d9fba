"""Remedies that tell a library to let go of what it collects."""

import ast
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import Alters, Case, Change
from whyoom.fix.source import Edit, Source
from whyoom.thresholds import BOUNDED_CACHE_ENTRIES


def _passes_through(case: Case, package: str) -> bool:
    library = case.finding["library"]
    return library is not None and f"/{package}/" in library["file"]


def _at_block_end(source: Source, statement: ast.stmt, line: str) -> list[Edit]:
    """Runs `line` when the rest of the statement's block is done."""
    last = [statement, *syntax.following(source, statement)][-1]
    if isinstance(last, ast.Return) and not syntax.find(last, ast.Call):
        return [source.before(last, line)]
    return source.then(last, line)


def remove_hook(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    if not re.fullmatch(
        r"register_\w*hook", syntax.last_name(getattr(statement, "value", statement))
    ):
        return
    if isinstance(statement, ast.Assign):
        handle, naming = source.of(statement.targets[0]), []
    else:
        handle = syntax.fresh_name(source, "handle")
        naming = [source.insert(source.span(statement)[0], f"{handle} = ")]
    if syntax.following(source, statement):
        edits = naming + _at_block_end(source, statement, f"{handle}.remove()")
        hooked = syntax.calls(statement, r"register_\w*hook")[:1]
        owners = [name.id for call in hooked for name in syntax.find(call.func, ast.Name)]
        yield Change("remove the hook once it has done its work", edits, drops=owners)


def unregister_at_exit(case: Case) -> Iterator[Change]:
    if not case.path.startswith("atexit"):
        return
    source, statement = case.blamed()
    for call in syntax.calls(statement, "register"):
        name = syntax.last_name(call.args[0]) if call.args else ""
        for method in syntax.functions_named(source, name):
            line = f"{source.of(syntax.receiver(call))}.unregister({source.of(call.args[0])})"
            first = method.body[min(bool(ast.get_docstring(method)), len(method.body) - 1)]
            yield Change(
                f"unregister `{method.name}` once it has run", [source.before(first, line)]
            )


def repeat_loader(case: Case) -> Iterator[Change]:
    if case.owner != "cycle":
        return
    for source in case.sources():
        form = "itertools.chain.from_iterable(itertools.repeat({}))"
        cycles = [call for call in syntax.calls(source.tree, "cycle") if len(call.args) == 1]
        for call in cycles if not syntax.functions_named(source, "cycle") else ():
            edit = source.replace(call, form.format(source.of(call.args[0])))
            yield Change(
                "go through the loader again, instead of storing its batches",
                [*source.importing("itertools"), edit],
                Alters.TRAINING,
                "Later epochs are shuffled and augmented anew, and no longer replay the first.",
            )


def close_figure(case: Case) -> Iterator[Change]:
    if "Gcf.figs" not in case.path:
        return
    source, statement = case.blamed()
    for call in (
        syntax.calls(statement, "figure|subplots|subplot_mosaic")
        or syntax.find(statement, ast.Call)[:1]
    ):
        made = (
            syntax.targets(statement)[:1]
            if re.match("figure|subplots", syntax.last_name(call))
            else []
        )
        line = f"{source.of(syntax.receiver(call))}.close({''.join(map(source.of, made))})"
        users = ["show", "savefig", "gcf", "get_fignums"]
        yield Change("close each figure", _at_block_end(source, statement, line), drops=users)


def free_accelerator(case: Case) -> Iterator[Change]:
    if _passes_through(case, "accelerate"):
        source, statement = case.blamed()
        for call in syntax.calls(syntax.scope_of(source, statement), r"prepare\w*")[:1]:
            line = f"{source.of(syntax.receiver(call))}.free_memory()"
            edit = source.before(syntax.statement_of(source, call), line)
            yield Change(
                "let the Accelerator forget what it prepared before",
                [edit],
                drops=["save_state", "load_state"],
            )


def reset_metric(case: Case) -> Iterator[Change]:
    if not _passes_through(case, "torchmetrics"):
        return
    source, statement = case.blamed()
    names = {syntax.last_name(node) for node in ast.walk(statement)}
    for call in syntax.calls(source.tree, "compute")[::-1]:
        metric = syntax.receiver(call)
        if syntax.last_name(metric) in names:
            line = f"{source.of(metric)}.reset()"
            yield Change(
                f"reset `{source.of(metric)}` after it is computed",
                _at_block_end(source, syntax.statement_of(source, call), line),
                Alters.OUTPUT,
                "The metric now covers only what came since it was last computed.",
            )


def schedule_profiler(case: Case) -> Iterator[Change]:
    source, block = case.blamed()
    for item in block.items if isinstance(block, ast.With) else ():
        call = item.context_expr
        if not isinstance(call, ast.Call) or syntax.last_name(call) != "profile":
            continue
        if any(keyword.arg == "schedule" for keyword in call.keywords):
            continue
        schedule = "schedule=torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1)"
        edits = source.importing("torch")
        if call.keywords:
            last = call.keywords[-1]
            lead = source.lines[last.lineno - 1][: last.col_offset]
            gap = " " if lead.strip() else f"\n{lead}"
            edits.append(source.append(last, f",{gap}{schedule}"))
        else:
            edits.append(source.insert(source.span(call)[1] - 1, schedule))
        name = source.of(item.optional_vars) if item.optional_vars else None
        if not name:
            name = syntax.fresh_name(source, "profiler")
            edits.append(source.append(call, f" as {name}"))
        if not syntax.uses(block, f"{name}.step"):
            loop_source, loop = case.loop()
            edits.append(loop_source.after(loop.body[-1], f"{name}.step()"))
        warning = "The profile now covers three iterations, and not the whole run."
        yield Change("profile only a few iterations", edits, Alters.OUTPUT, warning)


def bound_cache(case: Case) -> Iterator[Change]:
    if case.owner != "_lru_cache_wrapper":
        return
    loop = case.finding["loop"]
    # A bound has to be well under what the cache came to, and one model is enough to keep.
    is_short = bool(loop and loop["iterations"] <= 2 * BOUNDED_CACHE_ENTRIES)
    has_models = bool(case.holder and case.holder["parameters"])
    entries = 1 if is_short or has_models else BOUNDED_CACHE_ENTRIES
    bounded = f"functools.lru_cache(maxsize={entries})"
    for source in case.sources():
        for function in syntax.find(source.tree, ast.FunctionDef):
            for decorator in function.decorator_list:
                is_cache = syntax.last_name(decorator) in ("cache", "lru_cache")
                if is_cache and function.name in re.findall(r"\w+", case.path):
                    edits = [*source.importing("functools"), source.replace(decorator, bounded)]
                    yield Change(f"bound the cache of `{function.name}`", edits)
