"""Fused attention, which never holds the square matrix of scores."""

import ast
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from whyoom.fix import syntax
from whyoom.fix.fitting import editing, liveness
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import TORCH
from whyoom.fix.source import Source, Unpatchable

_CASTS = ("float", "to", "type", "type_as", "contiguous")
_VERY_NEGATIVE = re.compile(r"inf|\.min\b|^-\s*(\d{5,}|\d[\d.]*e\+?\d)|neg|mask_val", re.IGNORECASE)


@dataclass(frozen=True)
class _Scores:
    """`queries @ keys.T`, and what has been done to that so far. All are source text."""

    queries: str
    keys: str
    shape: list[int]
    scale: str = "1.0"
    # True where attention is allowed, or a bias to add.
    mask: str | None = None
    is_softmaxed: bool = False
    dropout: str | None = None
    statements: tuple[ast.stmt, ...] = ()


def _operands(call: ast.Call) -> list[ast.expr]:
    """Alike for `x.f(y)`, `torch.f(x, y)` and `F.f(x, y)`."""
    owner = getattr(call.func, "value", None)
    is_method = owner and not re.fullmatch(r"torch|F|(\w+\.)*functional", ast.unparse(owner))
    return [owner, *call.args] if owner and is_method else list(call.args)


def _einsum(call: ast.Call) -> tuple[str, str, str] | None:
    formula = getattr(call.args[0], "value", None) if len(call.args) == 3 else None
    found = isinstance(formula, str) and re.fullmatch(r"(.+),(.+)->(.+)", formula.replace(" ", ""))
    if (
        syntax.last_name(call) != "einsum"
        or not found
        or len({part[:-2] for part in found.groups()}) > 1
    ):
        return None
    return found[1][-2:], found[2][-2:], found[3][-2:]


class _Reader:
    """Follows the scores through a block's statements."""

    def __init__(self, evidence: Evidence, source: Source) -> None:
        self._evidence, self._source = evidence, source
        self.variables: dict[str, _Scores] = {}

    def _text(self, node: ast.expr) -> str:
        return editing.operand(self._source, node)

    def _keys(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute) and node.attr in ("mT", "T"):
            return self._text(node.value)
        rank = len(self._evidence.tensor(self._source, node) or ())
        if isinstance(node, ast.Call) and syntax.last_name(node) == "transpose":
            tensor, *dimensions = _operands(node)
            with contextlib.suppress(ValueError):
                if {ast.literal_eval(each) % rank for each in dimensions} == {rank - 1, rank - 2}:
                    return self._text(tensor)
        return f"{self._text(node)}.mT"

    def _factors(self, node: ast.expr) -> tuple[ast.expr, ast.expr, bool] | None:
        """Of a matrix product, and whether the second is given transposed already."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            return node.left, node.right, False
        if isinstance(node, ast.Call) and (letters := _einsum(node)):
            first, second, result = letters
            if result in (first[0] + second[0], first[0] + second[1]):
                return node.args[1], node.args[2], first[1] == second[1]
        operands = _operands(node) if isinstance(node, ast.Call) else []
        if len(operands) == 2 and syntax.last_name(node) in ("matmul", "bmm", "mm"):
            return operands[0], operands[1], False
        return None

    def _arithmetic(
        self, left: ast.expr, operator: ast.operator, right: ast.expr
    ) -> _Scores | None:
        scores, other = self.read(left), right
        if not scores and isinstance(operator, ast.Mult | ast.Add):
            scores, other = self.read(right), left
        if not scores or scores.is_softmaxed or scores.mask:
            return None
        # Softmax subtracts the maximum itself.
        if isinstance(operator, ast.Sub) and syntax.calls(right, "a?max"):
            return scores
        if isinstance(operator, ast.Add):
            return replace(scores, mask=self._source.of(other))
        if isinstance(operator, ast.Mult) and scores.scale == "1.0":
            return replace(scores, scale=self._source.of(other))
        sign = {ast.Mult: "*", ast.Div: "/"}.get(type(operator))
        scale = f"{scores.scale.removesuffix('.0')} {sign} {self._text(other)}"
        return replace(scores, scale=scale) if sign else None

    def _allowed(self, hidden: ast.expr) -> str:
        if isinstance(hidden, ast.UnaryOp) and isinstance(hidden.op, ast.Invert):
            return self._source.of(hidden.operand)
        if isinstance(hidden, ast.Compare) and ast.unparse(hidden).endswith(" == 0"):
            return f"{self._text(hidden.left)} != 0"
        return f"~{self._text(hidden)}"

    def _call(self, call: ast.Call) -> _Scores | None:
        name = syntax.last_name(call).rstrip("_")
        module = self._evidence.module(self._source, call.func)
        operands = call.args if module else _operands(call)
        if not operands or not (scores := self.read(operands[0])):
            return None
        kinds = module.classes if module else []
        if name in _CASTS or "Identity" in kinds:
            return scores
        if name == "softmax" or "Softmax" in kinds:
            return replace(scores, is_softmaxed=True)
        if module and "Dropout" in kinds and scores.is_softmaxed:
            owner = self._source.of(call.func)
            return replace(scores, dropout=f"{owner}.p if {owner}.training else 0.0")
        if name == "dropout" and scores.is_softmaxed:
            rate = editing.keyword(call, "p") or next(iter(operands[1:]), None)
            active = editing.keyword(call, "training") or next(iter(operands[2:]), None)
            condition = f" if {self._source.of(active)} else 0.0" if active else ""
            return replace(scores, dropout=(self._source.of(rate) if rate else "0.5") + condition)
        if (
            name == "masked_fill"
            and len(operands) == 3
            and not (scores.mask or scores.is_softmaxed)
        ) and _VERY_NEGATIVE.search(ast.unparse(operands[2])):
            return replace(scores, mask=self._allowed(operands[1]))
        return None

    def read(self, node: ast.expr) -> _Scores | None:
        if isinstance(node, ast.Name):
            return self.variables.get(node.id)
        if factors := self._factors(node):
            queries, keys, is_transposed = factors
            shape = self._evidence.tensor(self._source, node)
            text = self._text(keys) if is_transposed else self._keys(keys)
            return _Scores(self._text(queries), text, shape) if shape else None
        if isinstance(node, ast.BinOp):
            return self._arithmetic(node.left, node.op, node.right)
        return self._call(node) if isinstance(node, ast.Call) else None

    def step(self, statement: ast.stmt) -> tuple[str, _Scores | None] | None:
        """The variable that a statement sets, and what it then holds."""
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
            return statement.targets[0].id, self.read(statement.value)
        if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
            return statement.target.id, self._arithmetic(
                statement.target, statement.op, statement.value
            )
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            owner = ast.unparse(getattr(call.func, "value", call))
            return (owner, self._call(call)) if owner in self.variables else None
        if isinstance(statement, ast.If) and not statement.orelse:
            name, scores = self.step(statement.body[-1]) or ("", None)
            if any(liveness.reads(each, name) for each in statement.body[:-1]):
                return name, None
            if scores and (old := self.variables.get(name)):
                test = self._source.of(statement.test)
                if scores == replace(old, mask=scores.mask):
                    return name, replace(scores, mask=f"{scores.mask} if {test} else None")
                if scores == replace(old, dropout=scores.dropout):
                    return name, replace(scores, dropout=f"({scores.dropout}) if {test} else 0.0")
        changed = liveness.stored_names(statement) & self.variables.keys()
        return (changed.pop(), None) if changed else None

    def product(self, statement: ast.stmt) -> tuple[ast.expr, _Scores, str] | None:
        """Where the weights meet the values."""
        for node in syntax.find(statement, ast.expr) if not hasattr(statement, "body") else ():
            factors = self._factors(node)
            if factors and (scores := self.read(factors[0])) and scores.is_softmaxed:
                return node, scores, self._text(factors[1])
        return None


def _fused(source: Source, statement: ast.stmt, scores: _Scores, values: str) -> str:
    """The fused kernels take four dimensions."""
    widen, narrow = {2: ("[None, None]", "[0, 0]"), 3: ("[None]", "[0]")}.get(
        len(scores.shape), ("", "")
    )
    arguments = [f"{each}{widen}" for each in (scores.queries, scores.keys, values)]
    named = {"attn_mask": scores.mask, "dropout_p": scores.dropout, "scale": scores.scale}
    arguments += [f"{name}={text}" for name, text in named.items() if text]
    function = "F" if re.search(r"functional as F\b", source.text) else "torch.nn.functional"
    function += ".scaled_dot_product_attention"
    return editing.call_of(source, statement, function, arguments) + narrow


def _replacing(evidence: Evidence, source: Source, block: list[ast.stmt]) -> Iterator[Change]:
    reader = _Reader(evidence, source)
    for statement in block:
        if found := reader.product(statement):
            node, scores, values = found
            names = {name for each in scores.statements for name in liveness.stored_names(each)}
            rest = ast.parse(
                editing.rewritten(source, statement, {node: "0"}).replace("return", "", 1).strip()
            )
            if any(liveness.reads(rest, name) for name in names) or any(
                liveness.is_read_after(source, statement, name)
                for name in names - liveness.stored_names(statement)
            ):
                continue
            sites = [
                evidence.site(source, each)
                for s in (*scores.statements, statement)
                for each in syntax.find(s, ast.expr)
            ]
            if any(map(evidence.leads_to_peak, sites)):
                edits = [source.remove(each) for each in scores.statements]
                edits.append(source.replace(node, _fused(source, statement, scores, values)))
                size = max(site.bytes * max(site.kept_calls, 1) for site in sites)
                what = "use `scaled_dot_product_attention`"
                yield Change(
                    what, f"{what} {ast.unparse(node)}", Cost.FREE, size, source, edits, [TORCH]
                )
        elif stepped := reader.step(statement):
            name, result = stepped
            reader.variables.pop(name, None)
            # What prepares the mask under an `if` stays.
            if isinstance(statement, ast.If) and statement.body[1:]:
                statement = statement.body[-1]
            if result:
                reader.variables[name] = replace(result, statements=(*result.statements, statement))


def written_out(evidence: Evidence) -> Iterator[Change]:
    for source in evidence.sources:
        for node in ast.walk(source.tree):
            for block in (getattr(node, name, None) for name in ("body", "orelse")):
                if isinstance(block, list) and any(
                    "softmax" in source.of(s).lower() for s in block
                ):
                    with contextlib.suppress(Unpatchable, SyntaxError):
                        yield from _replacing(evidence, source, block)


def switches(evidence: Evidence) -> Iterator[Change]:
    """`MultiheadAttention` is fused only if it need not return its weights."""
    for source, call, site in evidence.each(ast.Call):
        module = evidence.module(source, call.func)
        asked = ast.unparse(editing.keyword(call, "need_weights") or call)
        if module and "MultiheadAttention" in module.classes and asked != "False":
            statement = syntax.statement_of(source, call)
            weights = [ast.unparse(each) for each in syntax.targets(statement)[1:]]
            is_first = re.fullmatch(r".*\[0\]", ast.unparse(source.parents[call]), re.DOTALL)
            is_dropped = weights and not liveness.is_read_after(source, statement, weights[0])
            if evidence.leads_to_peak(site) and (is_first or is_dropped):
                what = f"ask {editing.quoted(call.func)} for no weights"
                edits = editing.set_keywords(source, call, {"need_weights": "False"})
                yield Change(what, what, Cost.FREE, max(site.kept, site.rise), source, edits)
        for name in "attn_implementation", "_attn_implementation":
            if (given := editing.keyword(call, name)) and ast.unparse(given) == "'eager'":
                what = f'use `{name}="sdpa"`'
                edits = [source.replace(given, '"sdpa"')]
                yield Change(what, what, Cost.FREE, evidence.peak // 4, source, edits)
