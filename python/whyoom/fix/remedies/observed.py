"""The types of a statement's expressions, as far as they follow from what the probe saw there."""

import ast
import contextlib
import re
from collections.abc import Iterable
from functools import cached_property

from whyoom.fix import syntax
from whyoom.fix.remedies.case import TENSORS, Case, Need
from whyoom.fix.remedies.values import is_plain, operands, stored
from whyoom.fix.source import Unpatchable
from whyoom.report.model import ValueType

# Methods of a tensor that give a tensor.
_KEEP_THE_SIZE = (
    "abs|bfloat16|clamp|clone|contiguous|cpu|cuda|detach|double|exp|flatten|float|half|log|long|"
    "permute|reshape|sigmoid|softmax|sqrt|square|squeeze|t|to|transpose|unsqueeze|view"
)
_REDUCE = "amax|amin|argmax|argmin|mean|norm|std|sum|var"
_ADD_ONE = ("append", "appendleft", "add", "put", "put_nowait")


class Observed:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._holder = case.holder
        self._named: dict[str, ValueType] = {}
        if self._holder and self._holder["type"]:
            self._named[case.path] = self._holder["type"]
            if self._holder["type"] in TENSORS and case.finding["kind"].startswith("graph"):
                self._named.setdefault(re.sub(r"\[[*\d]\]$", "", case.path), "tuple")
        for holder in case.finding["holders"]:
            if holder["changed_at"] == case.finding["blame"]:
                self._named |= {each["name"]: each["type"] for each in holder["operands"] or []}

    def _of_call(self, call: ast.Call) -> ValueType | None:
        method = syntax.last_name(call)
        owner = self._derived(call.func.value) if isinstance(call.func, ast.Attribute) else None
        if owner not in TENSORS:
            return None
        if re.fullmatch(_REDUCE, method):
            return "tensor" if call.args or call.keywords else "scalar"
        if method == "numpy":
            return "array"
        return owner if re.fullmatch(_KEEP_THE_SIZE, method) else None

    def _derived(self, node: ast.expr) -> ValueType | None:
        if known := self._named.get(ast.unparse(node)):
            return known
        if isinstance(node, ast.Constant):
            return "plain"
        if isinstance(node, ast.Call):
            return self._of_call(node)
        if isinstance(node, ast.Subscript):
            whole = self._derived(node.value)
            return whole if whole in (*TENSORS, "array") else None
        if isinstance(node, ast.BinOp | ast.UnaryOp):
            types = set(map(self._derived, operands(node)))
            if "mixed" in types:
                return "mixed"
            if types & set(TENSORS):
                return "scalar" if types <= {"scalar", "plain"} else "tensor"
        return None

    def _becomes_the_holder(self, statement: ast.stmt) -> bool:
        """Whether the statement's one value is, or goes into, an object on the holder's path."""
        path = self._case.path
        if self._case.finding["evidence"] not in ("watched", "stored"):
            return False
        if self._case.is_kept_by_library:
            return False
        if isinstance(statement, ast.Expr):
            return path.endswith("[*]") and syntax.last_name(statement.value) in _ADD_ONE
        targets = syntax.targets(statement)
        if len(targets) != 1:
            return False
        if path.endswith("]"):
            return isinstance(targets[0], ast.Subscript)
        return path.rpartition(".")[2] == syntax.last_name(targets[0])

    @cached_property
    def _implied(self) -> dict[ast.expr, ValueType]:
        """What is stored has the holder's type, and so has its only term that can be a tensor."""
        kept = self._holder and self._holder["type"]
        with contextlib.suppress(Unpatchable):
            source, statement = self._case.blamed()
            values = stored(statement)
            if kept and len(values) == 1 and self._becomes_the_holder(statement):
                targets = [ast.unparse(target) for target in syntax.targets(statement)]
                terms = [
                    term
                    for term in operands(values[0])
                    if ast.unparse(term) not in targets
                    and not is_plain(source, term)
                    and self._derived(term) != "plain"
                ]
                is_sum = isinstance(statement, ast.AugAssign) or terms != values
                if not is_sum:
                    return {values[0]: kept}
                if kept in TENSORS:
                    return dict.fromkeys([*values, *(terms if len(terms) == 1 else [])], kept)
        return {}

    def type_of(self, node: ast.expr) -> ValueType | None:
        derived, implied = self._derived(node), self._implied.get(node)
        return implied if derived is None or (derived, implied) == ("tensor", "scalar") else derived

    @cached_property
    def _given_by_others(self) -> set[str]:
        """The parameters of a function that has several callers, who were not all seen."""
        with contextlib.suppress(Unpatchable):
            function = syntax.scope_of(*self._case.blamed())
            project = self._case.project
            if isinstance(function, syntax.Function):
                calls = [project.parent(read) for read in project.reads(function.name)]
                given = {ast.unparse(call).partition("(")[2] for call in calls}
                if len(given) > 1:
                    return {parameter.arg for parameter in syntax.find(function.args, ast.arg)}
        return set()

    def _sure_type(self, node: ast.expr) -> ValueType | None:
        seen = self.type_of(node)
        is_given = any(ast.unparse(term) in self._given_by_others for term in operands(node))
        return "mixed" if seen and is_given else seen

    def confirms(self, needs: Iterable[Need]) -> bool:
        return all(self._sure_type(node) in types for node, types in needs)

    def refutes(self, needs: Iterable[Need]) -> bool:
        """A part of a tensor may have one element, though that is not known."""
        for node, types in needs:
            seen = self.type_of(node)
            may_be_scalar = seen == "tensor" and ast.unparse(node) not in self._named
            if seen not in (None, "mixed", *types) and not (may_be_scalar and "scalar" in types):
                return True
        return False
