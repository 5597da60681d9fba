"""Remedies that make a producer wait for its consumer, or end the thread that nobody reads."""

import ast
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.remedies.case import Case, Change
from whyoom.fix.source import Source, Unpatchable

_MOST_WAITING = 8
_RUNS_BESIDE = "Thread|Process|submit|create_task|ensure_future|gather|spawn"


def _top_level(source: Source, node: ast.AST) -> ast.stmt:
    return next(s for s in source.tree.body if s is node or s in syntax.ancestors(source, node))


def bound_queue(case: Case) -> Iterator[Change]:
    """With nothing beside it to take items out, `put` would wait for ever."""
    source, statement = case.blamed()
    if not syntax.calls(statement, "put") or not syntax.calls(source.tree, _RUNS_BESIDE):
        return
    put = syntax.calls(statement, "put")[0]
    names = {syntax.last_name(syntax.receiver(put)), *re.findall(r"\w+", case.path)}
    for made in syntax.calls(source.tree, "Queue|LifoQueue|PriorityQueue|JoinableQueue"):
        stored = syntax.targets(syntax.statement_of(source, made))
        if not made.args and not made.keywords and names & set(map(syntax.last_name, stored)):
            edit = source.insert(source.span(made)[1] - 1, f"maxsize={_MOST_WAITING}")
            yield Change(f"let `{source.of(stored[0])}` take {_MOST_WAITING} items", [edit])


def _most_workers(source: Source) -> int:
    made = syntax.calls(source.tree, r"\w+PoolExecutor")
    given = [n for call in made for n in [*call.args[:1], *(k.value for k in call.keywords)]]
    numbers = [n.value for n in given if isinstance(n, ast.Constant) and isinstance(n.value, int)]
    return max(numbers, default=_MOST_WAITING)


def bound_executor(case: Case) -> Iterator[Change]:
    """Not in a coroutine, where to wait would stop the event loop."""
    source, statement = case.blamed()
    if isinstance(syntax.scope_of(source, statement), ast.AsyncFunctionDef):
        return
    for call in syntax.calls(statement, "submit")[:1]:
        most = max(2 * _most_workers(source), _MOST_WAITING)
        slots = syntax.fresh_name(source, "free_slots")
        submit = syntax.fresh_name(source, "submit_when_free")
        helper = source.before(
            _top_level(source, statement),
            f"{slots} = threading.Semaphore({most})",
            "",
            "",
            f"def {submit}(executor, /, *args, **kwargs):",
            f"\t{slots}.acquire()",
            "\tfuture = executor.submit(*args, **kwargs)",
            f"\tfuture.add_done_callback(lambda _: {slots}.release())",
            "\treturn future",
            "",
            "",
        )
        executor = source.of(syntax.receiver(call))
        edits = [source.replace(call.func, submit)]
        edits += [source.insert(source.span(first)[0], f"{executor}, ") for first in call.args[:1]]
        what = f"wait while `{executor}` has {most} unfinished jobs"
        yield Change(what, [*source.importing("threading"), helper, *edits])


def stop_producer(case: Case) -> Iterator[Change]:
    """For a generator whose own thread fills a queue, and which is dropped before its end."""
    waiting = case.finding["waiting"]
    source, start = case.blamed()
    generator = syntax.scope_of(source, start)
    waiting_source, put = case.at(waiting["at"] if waiting else None)
    if waiting_source is not source or not isinstance(put, ast.Expr):
        raise Unpatchable
    producer, rest = syntax.scope_of(source, put), syntax.following(source, start)
    yields = any(isinstance(n, ast.Yield | ast.YieldFrom) for s in rest for n in ast.walk(s))
    if producer not in generator.body or start not in generator.body or not yields:
        return
    for call in syntax.calls(put, "put")[:1]:
        queue, stop = source.of(syntax.receiver(call)), syntax.fresh_name(source, "stop")
        closing = [f"\t{stop}.set()", f"\twhile not {queue}.empty():", f"\t\t{queue}.get_nowait()"]
        edits = [
            *source.importing("threading"),
            source.before(syntax.statement_of(source, producer), f"{stop} = threading.Event()", ""),
            source.after(put, f"if {stop}.is_set():", "\treturn"),
            source.before(rest[0], "try:"),
            *source.deepen(rest),
            source.after(rest[-1], "finally:", *closing),
        ]
        yield Change("end the thread when its generator is dropped", edits, drops=[queue])
