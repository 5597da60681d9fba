"""Remedies for what PyTorch's C++, oneDNN and malloc keep."""

import ast
import contextlib
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import Alters, Case, Change
from whyoom.fix.source import Edit, Node, Source, Unpatchable
from whyoom.sizes import format_size
from whyoom.thresholds import KERNEL_CACHE_ENTRIES, MMAP_THRESHOLD

_M_MMAP_THRESHOLD = -3
_SMALLER_TEMPORARIES = 8
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


def _running(case: Case) -> Iterator[tuple[Source, ast.stmt]]:
    """The user's statements that were under way, the outermost first."""
    for place in [*reversed(case.finding["stack"]), case.finding["blame"]]:
        with contextlib.suppress(Unpatchable):
            yield case.at(place)


def _with_keyword(source: Source, call: ast.Call, name: str, value: str) -> Edit:
    for keyword in call.keywords:
        if keyword.arg == name:
            return source.replace(keyword.value, value)
    given: list[Node] = [*call.args, *call.keywords]
    if given:
        return source.append(max(given, key=source.span), f", {name}={value}")
    return source.insert(source.span(call)[1] - 1, f"{name}={value}")


def disable_autocast_cache(case: Case) -> Iterator[Change]:
    """An inner block inherits the setting, unless it is the older `torch.cuda.amp.autocast`."""
    edits = []
    for source, statement in _running(case):
        for outer in syntax.ancestors(source, statement):
            opened = [item.context_expr for item in getattr(outer, "items", [])]
            edits += [
                _with_keyword(source, call, "cache_enabled", "False")
                for call in [*opened, *getattr(outer, "decorator_list", [])]
                if isinstance(call, ast.Call) and syntax.last_name(call) == "autocast"
            ]
    yield Change("turn autocast's cache off", edits, suits_any_caller=True)


def clear_autocast_cache(case: Case) -> Iterator[Change]:
    source, loop = case.loop()
    edits = [
        *source.importing("torch"),
        source.before(loop.body[0], "torch.clear_autocast_cache()"),
    ]
    yield Change("empty autocast's cache in each iteration", edits, suits_any_caller=True)


def wait_for_collective(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    for call in syntax.calls(statement, r"(all_|reduce_|broadcast|permute_)\w*"):
        function, module = source.of(call.func), "torch.distributed._functional_collectives"
        prefix, dot, _ = function.rpartition(".")
        edits = []
        if not dot:
            edits.append(_at_the_top(source, f"from {module} import wait_tensor"))
        edits.append(source.replace(call, f"{prefix}{dot}wait_tensor({source.of(call)})"))
        yield Change("wait for each collective", edits, suits_any_caller=True)


def run_without_torchscript(case: Case) -> Iterator[Change]:
    source, statement = case.blamed()
    edits = [
        source.replace(call, source.of(call.args[0]))
        for call in syntax.calls(statement, "trace|script")
        if call.args
    ]
    for function in syntax.find(statement, ast.FunctionDef)[:1]:
        edits += _without_script_decorator(source, function)
    warning = "A trace fixes its branches and constants, and plain code does not."
    yield Change("call the plain function, without TorchScript", edits, Alters.OUTPUT, warning)


def _without_script_decorator(source: Source, function: ast.FunctionDef) -> list[Edit]:
    """The `@` goes, with all up to the next decorator or the `def`."""
    starts = [source.text.rindex("@", 0, source.span(d)[0]) for d in function.decorator_list]
    ends = [*starts[1:], source.span(function)[0]]
    return [
        Edit(source.path, start, end, "")
        for decorator, start, end in zip(function.decorator_list, starts, ends, strict=False)
        if syntax.last_name(decorator) == "script"
    ]


def _out_of_place(source: Source, statement: ast.stmt) -> list[Edit]:
    if isinstance(statement, ast.AugAssign) and type(statement.op) in _OPERATORS:
        target, value = source.of(statement.target), source.of(statement.value)
        plain = f"{target} {_OPERATORS[type(statement.op)]} {value}"
        meant = ast.BinOp(statement.target, statement.op, statement.value)
        with contextlib.suppress(SyntaxError):
            if ast.unparse(ast.parse(plain)) == ast.unparse(meant):
                return [source.replace(statement, f"{target} = {plain}")]
        grouped = f"{target} {_OPERATORS[type(statement.op)]} ({value})"
        return [source.replace(statement, f"{target} = {grouped}")]
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
        return []
    if not re.fullmatch(r"[a-z]\w*[a-z]_", call.func.attr) or not _changed(statement):
        return []
    end = source.span(call.func)[1]
    return [
        source.insert(source.span(statement)[0], f"{source.of(call.func.value)} = "),
        Edit(source.path, end - 1, end, ""),
    ]


def _changed(statement: ast.stmt) -> ast.expr | None:
    """The variable or attribute that the statement could update in place."""
    target = getattr(statement, "target", None)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        target = getattr(statement.value.func, "value", None)
    return target if isinstance(target, ast.Name | ast.Attribute) else None


def update_out_of_place(case: Case) -> Iterator[Change]:
    """The blamed line made an operand, so the update is there or later."""
    source, blamed = case.blamed()
    scope = syntax.scope_of(source, blamed)
    updates = [
        (statement, edits)
        for statement in sorted(
            syntax.find(scope, ast.stmt), key=lambda s: s.lineno < blamed.lineno
        )
        if _changed(statement) and syntax.scope_of(source, statement) is scope
        if (edits := _out_of_place(source, statement))
    ]
    for statement, edits in updates[:2]:
        name = ast.unparse(_changed(statement) or statement)
        yield Change(f"make a new `{name}`, instead of updating it in place", edits, drops=[name])
    everything = [edit for _, edits in updates for edit in edits]
    names = [ast.unparse(_changed(statement) or statement) for statement, _ in updates]
    yield Change("make new tensors, instead of updating them in place", everything, drops=names)


def _at_the_top(source: Source, *lines: str) -> Edit:
    """Just after the imports that the file opens with."""
    body = source.tree.body[bool(ast.get_docstring(source.tree)) :]
    first = next((s for s in body if not isinstance(s, ast.Import | ast.ImportFrom)), None)
    if not first:
        raise Unpatchable
    if first is body[0]:
        return source.before(first, *lines)
    return source.after(body[body.index(first) - 1], *lines)


def _outermost_source(case: Case) -> Source:
    for source, _ in _running(case):
        return source
    raise Unpatchable


def _smaller_caches() -> dict[str, str]:
    """oneDNN's own, and the one that PyTorch keeps in front of it."""
    names = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY")
    return dict.fromkeys(names, str(KERNEL_CACHE_ENTRIES))


def bound_kernel_cache_in_source(case: Case) -> Iterator[Change]:
    """Both are read when the first kernel is needed."""
    source = _outermost_source(case)
    lines = [f'os.environ["{name}"] = "{value}"' for name, value in _smaller_caches().items()]
    edits = [*source.importing("os"), _at_the_top(source, *lines)]
    yield Change("let oneDNN keep only its latest kernels", edits, suits_any_caller=True)


def bound_kernel_cache(_case: Case) -> Iterator[Change]:
    yield Change("let oneDNN keep only its latest kernels", [], environment=_smaller_caches())


def map_large_blocks_in_source(case: Case) -> Iterator[Change]:
    """malloc reads its variable before Python starts, so a program has to ask it directly."""
    source = _outermost_source(case)
    for size in (MMAP_THRESHOLD, MMAP_THRESHOLD // _SMALLER_TEMPORARIES):
        lines = (
            f"# As MALLOC_MMAP_THRESHOLD_={size}: glibc gives larger blocks back when freed.",
            f'ctypes.CDLL("libc.so.6").mallopt({_M_MMAP_THRESHOLD}, {size})',
        )
        edits = [*source.importing("ctypes"), _at_the_top(source, *lines)]
        yield Change(_giving_back(size), edits, suits_any_caller=True)


def _giving_back(size: int) -> str:
    return f"let malloc give back blocks of {format_size(size)} or more"


def map_large_blocks(_case: Case) -> Iterator[Change]:
    threshold = {"MALLOC_MMAP_THRESHOLD_": str(MMAP_THRESHOLD)}
    yield Change(_giving_back(MMAP_THRESHOLD), [], environment=threshold)
    yield Change(
        f"{_giving_back(MMAP_THRESHOLD)}, and share its arenas among threads",
        [],
        environment=threshold | {"MALLOC_ARENA_MAX": "2"},
    )
