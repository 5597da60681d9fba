"""Follows a value that a line reads from the GPU through the source of its function.

A Python integer cannot tell when it is used as a size, and a tensor that was copied to the host
cannot tell anything, so this has to be read from the text.
"""

import ast
import linecache
from enum import Enum
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType


class Use(Enum):
    SIZE = "a size"
    BRANCH = "a branch"
    RETURNED = "returned"
    UNSEEN = "no source"


_READS = {
    "item", "tolist", "cpu", "numpy", "to", "int", "float", "bool", "equal", "allclose",
}  # fmt: skip
_TAKE_SIZES = {
    "range", "arange", "linspace", "eye", "zeros", "ones", "empty", "full", "rand", "randn",
    "randint", "randperm", "new_zeros", "new_ones", "new_empty", "new_full", "view", "reshape",
    "unflatten", "resize_", "expand", "repeat", "tile", "repeat_interleave", "narrow", "split",
    "split_with_sizes", "tensor_split", "chunk", "topk", "multinomial", "pad", "one_hot",
    "interpolate", "pack_padded_sequence",
}  # fmt: skip
_PASS_ON = {
    "int", "float", "bool", "abs", "min", "max", "sum", "mean", "round", "ceil", "floor", "sqrt",
    "any", "all", "list", "tuple", "sorted", "zip", "enumerate", "tensor", "as_tensor", "array",
    "asarray",
}  # fmt: skip
_NOT_VALUES = {
    "shape", "size", "ndim", "dim", "numel", "nbytes", "dtype", "device",
    "isnan", "isinf", "isfinite",
}  # fmt: skip
_SELECTING = {"nonzero", "unique", "masked_select"}
_CARRIERS = (ast.UnaryOp, ast.BoolOp, ast.Tuple, ast.List, ast.Starred, ast.Subscript)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)


def uses_of_result(frame: FrameType) -> frozenset[Use]:
    """What becomes of the result of the call that the frame is making."""
    return _uses_at(frame.f_code, frame.f_lasti, frame.f_lineno)[1]


def is_passing_sizes(frame: FrameType) -> bool:
    """Whether the frame is slicing, or calling something that takes a size."""
    return _uses_at(frame.f_code, frame.f_lasti, frame.f_lineno)[0]


@lru_cache(4096)
def _uses_at(code: CodeType, offset: int, line: int) -> tuple[bool, frozenset[Use]]:
    source = _parse(code.co_filename)
    if source is None:
        return False, frozenset([Use.UNSEEN])
    nodes = source.running(code, offset, line)
    return any(map(_takes_sizes, nodes)), source.follow(nodes)


@lru_cache(2)
def _parse(file: str) -> "_Source | None":
    text = "".join(linecache.getlines(file))
    try:
        return _Source(ast.parse(text)) if text else None
    except (SyntaxError, ValueError):
        return None


class _Source:
    def __init__(self, tree: ast.Module) -> None:
        self.parents = {
            child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)
        }

    def running(self, code: CodeType, offset: int, line: int) -> list[ast.AST]:
        """The call or subscript of an instruction. Python 3.10 knows only its line."""
        nodes = [
            node
            for node in self.parents
            if isinstance(node, (ast.Call, ast.Subscript))
            and node.lineno <= line <= (node.end_lineno or line)
        ]
        if not hasattr(code, "co_positions"):
            return [node for node in nodes if _name(node) in _READS] or [*nodes]
        _, end_line, _, end = next(islice(code.co_positions(), offset // 2, None))
        return [node for node in nodes if (node.end_lineno, node.end_col_offset) == (end_line, end)]

    def follow(self, starts: list[ast.AST]) -> frozenset[Use]:
        pending, seen, uses = list(starts), set(), set()
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                step = self._step(node, self.parents[node])
                if isinstance(step, Use):
                    uses.add(step)
                else:
                    pending += step
        return frozenset(uses)

    def _step(self, node: ast.AST, parent: ast.AST) -> Use | list[ast.AST]:
        """The use that `parent` makes of `node`, or the expressions that its value reaches next."""
        match parent:
            case ast.Slice():
                return Use.SIZE
            case ast.BinOp(op=ast.Mult()) if ast.List in (type(parent.left), type(parent.right)):
                return Use.SIZE
            case (
                ast.BinOp(left=ast.Constant(value=str()))
                | ast.Compare(ops=[ast.Is() | ast.IsNot()])
            ):
                return []
            case ast.Attribute(attr=name):
                return Use.SIZE if name in _SELECTING else [] if name in _NOT_VALUES else [parent]
            case ast.keyword():
                return self._step(parent, self.parents[parent])
            case ast.Call():
                if node is not parent.func and _takes_sizes(parent):
                    return Use.SIZE
                return [parent] if node is parent.func or _name(parent) in _PASS_ON else []
            case ast.If() | ast.While() if node is parent.test:
                last = [parent.body[-1], *parent.orelse[-1:]]
                return [] if any(isinstance(s, ast.Raise) for s in last) else Use.BRANCH
            case ast.IfExp() | ast.BinOp() | ast.Compare() | ast.ListComp() | ast.GeneratorExp():
                return [parent]
            case ast.Return():
                return Use.RETURNED
            case ast.Assign(targets=targets):
                return [load for target in targets for load in self._loads(target)]
            case ast.NamedExpr(target=target):
                return [parent, *self._loads(target)]
            case ast.comprehension() if node is not parent.iter:
                return Use.BRANCH
            case ast.AugAssign() | ast.AnnAssign() | ast.For() | ast.comprehension():
                return self._loads(parent.target)
        return [parent] if isinstance(parent, _CARRIERS) else []

    def _loads(self, target: ast.AST) -> list[ast.AST]:
        """Where the same function reads what was assigned to `target`."""
        if isinstance(target, (ast.Tuple, ast.List)):
            return [load for item in target.elts for load in self._loads(item)]
        scope, text = self._scope(target), ast.unparse(target)
        return [
            node
            for node in ast.walk(scope)
            if type(node) is type(target)
            and isinstance(getattr(node, "ctx", None), ast.Load)
            and ast.unparse(node) == text
            and self._scope(node) is scope
        ]

    def _scope(self, node: ast.AST) -> ast.AST:
        while not isinstance(node, _SCOPES):
            node = self.parents[node]
        return node


def _name(node: ast.AST) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))


def _takes_sizes(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        bounds = [
            p for s in ast.walk(node.slice) if isinstance(s, ast.Slice) for p in (s.lower, s.upper)
        ]
        return any(bound and not isinstance(bound, ast.Constant) for bound in bounds)
    return _name(node) in _TAKE_SIZES
