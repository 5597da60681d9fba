"""Whether a change may harm code that a run did not reach. The text has to show that it cannot."""

import ast
import contextlib
from collections.abc import Iterator
from functools import cached_property

from whyoom.fix import syntax
from whyoom.fix.remedies.case import Alters, Case, Change, Doubt
from whyoom.fix.remedies.flow import find_need
from whyoom.fix.source import Unpatchable


def _always_run(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        if isinstance(statement, ast.With):
            yield from _always_run(statement.body)
        elif not isinstance(statement, syntax.Function | ast.ClassDef) and any(
            isinstance(node, ast.Continue | ast.Return) for node in ast.walk(statement)
        ):
            return


class Unseen:
    def __init__(self, case: Case) -> None:
        self._case = case

    def _on_the_stack(self) -> Iterator[ast.stmt]:
        """The statements that were running, and those that had to run before them."""
        finding = self._case.finding
        for place in [finding["blame"], *finding["stack"], *finding["made_stack"]]:
            with contextlib.suppress(Unpatchable):
                source, statement = self._case.at(place)
                for outer in [statement, *syntax.ancestors(source, statement)]:
                    if isinstance(outer, syntax.Scope):
                        break
                    if isinstance(outer, ast.stmt):
                        yield from (outer, *syntax.preceding(source, outer))

    def _loop_body(self) -> list[ast.stmt]:
        with contextlib.suppress(Unpatchable):
            if self._case.has_library_loop:
                return syntax.scope_of(*self._case.blamed()).body
            return self._case.loop()[1].body
        return []

    @cached_property
    def _reached(self) -> set[ast.stmt]:
        """The statements that are sure to have run."""
        project = self._case.project
        loop = self._case.finding["loop"]
        finished = list(_always_run(self._loop_body())) if loop and loop["iterations"] > 1 else []
        for statement in finished:
            is_simple = not hasattr(statement, "body")
            for call in syntax.find(statement, ast.Call) if is_simple else ():
                if len(callees := project.callees(call)) == 1:
                    finished += [s for s in _always_run(callees[0].body) if s not in finished]
        return {*finished, *self._on_the_stack()}

    def _unreached(self, nodes: list[ast.expr]) -> ast.expr | None:
        statement_of = self._case.project.statement_of
        return next((node for node in nodes if statement_of(node) not in self._reached), None)

    def _edited_functions(self, change: Change) -> Iterator[syntax.Function]:
        for edit in (edit for edit in change.edits if not edit.text.startswith("import ")):
            source = self._case.patch.source(edit.path)
            around = [
                function
                for function in syntax.find(source.tree, ast.stmt)
                if isinstance(function, syntax.Function)
                and source.span(function)[0] <= edit.start <= source.span(function)[1]
            ]
            yield from around[-1:]

    def _other_caller(self, change: Change) -> Doubt | None:
        project = self._case.project
        for function in () if change.suits_any_caller else self._edited_functions(change):
            name = project.called_as(function)
            if call := self._unreached(project.reads(name)):
                return Doubt(f"{project.cite(call)} also calls `{name}`, and may not have run")
        return None

    def _need_of_graph(self, change: Change) -> Doubt | None:
        """The runs have checked a way to a backward() only if they went along all of it."""
        project, trains = self._case.project, self._case.runs_backward
        need = change.cuts and find_need(
            project,
            change.cuts,
            lambda node: trains and project.statement_of(node) in self._reached,
        )
        if not need:
            return None
        reason = f"{project.cite(need)} may need the graph that this cuts, in code that was not run"
        return Doubt(reason, is_of_graph=True)

    def _later_read(self, change: Change) -> Doubt | None:
        project = self._case.project
        for name in change.drops:
            reads = [r for r in project.reads(name) if syntax.last_name(project.parent(r)) != "len"]
            if read := self._unreached(reads):
                return Doubt(f"{project.cite(read)} also uses `{name}`, and may not have run")
        return None

    def _escape(self, change: Change) -> Doubt | None:
        """An object that is handed to a library, as to be saved, takes all that it holds along."""
        project = self._case.project
        for name in change.trims:
            for read in project.reads(name):
                parent = project.parent(read)
                if isinstance(parent, ast.Attribute) and parent.attr != "__dict__":
                    continue
                outer = syntax.ancestors(project.source_of(read), read)
                call = next((node for node in outer if isinstance(node, ast.Call)), None)
                is_part = isinstance(parent, ast.Subscript) or (call and call.func is read)
                if call and not is_part and not project.callees(call):
                    place = project.cite(read)
                    return Doubt(f"{place} hands on all of `{name}`, with what this drops")
        return None

    def doubt(self, change: Change) -> Doubt | None:
        """A change that alters results by its nature is already marked as such."""
        if change.alters is not Alters.NOTHING:
            return None
        return (
            self._escape(change)
            or self._later_read(change)
            or self._other_caller(change)
            or self._need_of_graph(change)
        )

    def is_harmful(self, change: Change) -> bool:
        """Whether to keep quiet about a change that no trial run has checked."""
        is_inference = change.cuts and not self._case.runs_backward
        may_freeze = (
            is_inference and change.alters is Alters.NOTHING and self._need_of_graph(change)
        )
        return bool(may_freeze or (change.trims and self._escape(change)))
