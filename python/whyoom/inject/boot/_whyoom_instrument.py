"""Compiles the user's files so that their statements, calls and operands report to the profiler.

The rewritten code calls `__whyoom__`, a builtin. Values pass through, and live no longer for it.
"""

import ast
from collections.abc import Callable
from types import CodeType

BUILTIN = "__whyoom__"
_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)

# Gives a number to the statement or expression at a place.
Register = Callable[[str], int]


def _place(node: ast.stmt | ast.expr) -> str:
    kind = "statement" if isinstance(node, ast.stmt) else "expression"
    return f"{kind} {node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"


def _report(method: str, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name(BUILTIN, ast.Load()), method, ast.Load())
    return ast.Call(function, list(arguments), [])


class _Expressions(ast.NodeTransformer):
    def __init__(self, register: Register) -> None:
        self._register = register

    def visit(self, node: ast.AST) -> ast.AST:
        is_work = isinstance(node, ast.Call | ast.BinOp | ast.ListComp | ast.DictComp)
        is_operand = isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(
            node.ctx, ast.Load
        )
        if not (isinstance(node, ast.expr) and (is_work or is_operand)):
            return self.generic_visit(node)
        number = ast.Constant(self._register(_place(node)))
        self.generic_visit(node)
        if is_work:
            return ast.copy_location(_report("end", _report("begin", number), node), node)
        return ast.copy_location(_report("seen", number, node), node)


class _Statements(ast.NodeTransformer):
    def __init__(self, register: Register) -> None:
        self._register = register

    def visit(self, node: ast.AST) -> ast.AST:
        # Numba and its like compile a function's bytecode, and know nothing of the profiler.
        if any("jit" in ast.unparse(each) for each in getattr(node, "decorator_list", ())):
            return node
        if not isinstance(node, _STATEMENTS):
            return self.generic_visit(node)
        # A docstring has to stay one, and a statement that suspends would never seem to end.
        if node.value is None or isinstance(node.value, ast.Constant):
            return node
        if any(isinstance(inner, _SUSPENDING) for inner in ast.walk(node)):
            return node
        guard = _report("statement", ast.Constant(self._register(_place(node))))
        vars(node)["value"] = _Expressions(self._register).visit(node.value)
        return ast.copy_location(ast.With([ast.withitem(guard)], [node]), node)


def compile_instrumented(data: bytes, path: str, register: Register) -> CodeType:
    tree = ast.parse(data, path)
    _Statements(register).visit(tree)
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
