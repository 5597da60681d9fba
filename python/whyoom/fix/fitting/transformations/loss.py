"""A cross-entropy over many classes, whose logits are made one chunk at a time."""

import ast
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from whyoom.fix import syntax
from whyoom.fix.fitting import editing, liveness
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import TORCH, Need, checkpoint_name
from whyoom.fix.fitting.profile import Module
from whyoom.fix.source import Edit, Source, Unpatchable

# These keep the order of the rows, given that the classes end up in the second dimension.
_RESHAPES = ("view", "reshape", "flatten", "contiguous", "float", "transpose", "permute", "squeeze")
_OPTIONS = ("ignore_index", "label_smoothing")
# The logits, their softmax, and the gradients of both.
_COPIES = 3
_CHUNKED = '''
def chunked_cross_entropy(head, hidden, targets, chunks, ignore_index=-100, **options):
\t"""The mean loss of `head(hidden)`, with only one chunk's logits in memory at a time."""

\tdef summed_loss(hidden, targets):
\t\treturn torch.nn.functional.cross_entropy(
\t\t\thead(hidden).float(), targets, ignore_index=ignore_index, reduction="sum", **options
\t\t)

\tparts = zip(hidden.flatten(0, -2).chunk(chunks), targets.flatten().chunk(chunks))
\ttotal = sum({checkpoint}(summed_loss, *part, use_reentrant=False) for part in parts)
\treturn total / (targets != ignore_index).sum()
'''


@dataclass(frozen=True)
class _Logits:
    """They are `head(hidden)`. The edits make `hidden` available, and take the logits away."""

    head: str
    hidden: str
    edits: list[Edit] = field(default_factory=list)
    # A variable that held the logits is None now, which only a whole run can show to be harmless.
    is_emptied: bool = False


class _Tracer:
    """Follows the logits back to the layer that makes them."""

    def __init__(self, evidence: Evidence, source: Source, loss: ast.Call) -> None:
        self._evidence, self._source = evidence, source
        self._last = syntax.statement_of(source, loss)
        self._followed: set[ast.AST] = set()

    def _assignment(self, node: ast.Name) -> ast.Assign:
        scope = syntax.scope_of(self._source, node)
        line = syntax.statement_of(self._source, node).lineno
        earlier = [each for each in syntax.assignments(scope, node.id) if each.lineno < line]
        if not earlier or not isinstance(earlier[-1].targets[0], ast.Name):
            raise Unpatchable
        return earlier[-1]

    def _through_variable(self, node: ast.Name) -> _Logits:
        source, statement = self._source, self._assignment(node)
        self._followed.add(node)
        logits = self.trace(statement.value)
        others = [
            use
            for use in syntax.uses(syntax.scope_of(source, node), node.id)
            if isinstance(getattr(use, "ctx", None), ast.Load)
            and statement.lineno < use.lineno
            and use not in self._followed
            and syntax.statement_of(source, use) is not self._last
            and not re.search(r"\.(shape|size)$", ast.unparse(source.parents[use]))
        ]
        if not others:
            return replace(logits, edits=[*logits.edits, source.remove(statement)])
        if not all(isinstance(syntax.statement_of(source, use), ast.Return) for use in others):
            raise Unpatchable
        guard, text = source.parents[self._last], "None"
        if isinstance(guard, ast.If) and statement not in ast.walk(guard):
            test = source.of(guard.test)
            test = test if self._last in guard.body else f"not ({test})"
            text = f"None if {test} else {source.of(statement.value)}"
        edits = [*logits.edits, source.replace(statement.value, text)]
        return replace(logits, edits=edits, is_emptied=True)

    def _through_forward(self, call: ast.Call, module: Module) -> _Logits:
        """The model's `forward` learns to stop before its head."""
        source, (file, line) = self._source, module.forward or ("", 0)
        forwards = [f for f in syntax.functions_named(source, "forward") if f.lineno == line]
        if Path(file).resolve() != source.path or not forwards or forwards[0].args.kwarg:
            raise Unpatchable
        forward, owner = forwards[0], source.of(call.func)
        last = forward.body[-1]
        if not isinstance(last, ast.Return) or not last.value:
            raise Unpatchable
        first = self._assignment(last.value) if isinstance(last.value, ast.Name) else last
        inner = _Tracer(self._evidence, source, call).trace(first.value or last.value)
        if inner.edits or not re.search(r"\bself\.", inner.head):
            raise Unpatchable
        parameters: list[ast.arg | ast.expr] = [*forward.args.args, *forward.args.defaults]
        edits = [
            source.append(max(parameters, key=source.span), ", return_hidden=False"),
            source.before(first, "if return_hidden:", f"\treturn {inner.hidden}"),
        ]
        arguments = [source.of(each) for each in editing.arguments(call)]
        hidden = f"{owner}({', '.join([*arguments, 'return_hidden=True'])})"
        return _Logits(re.sub(r"\bself\.", f"{owner}.", inner.head), hidden, edits)

    def _through_module(self, call: ast.Call, module: Module) -> _Logits:
        owner = self._source.of(call.func)
        arguments = ", ".join(self._source.of(each) for each in editing.arguments(call))
        if "Linear" in module.classes:
            return _Logits(owner, editing.operand(self._source, call.args[0]))
        if module.classes[0] == "Sequential":
            return _Logits(f"{owner}[-1]", f"{owner}[:-1]({arguments})")
        return self._through_forward(call, module)

    def trace(self, node: ast.expr) -> _Logits:
        source = self._source
        if isinstance(node, ast.Name):
            return self._through_variable(node)
        if isinstance(node, ast.Subscript):
            logits = self.trace(node.value)
            index = source.text[source.span(node.value)[1] : source.span(node)[1]]
            return replace(logits, hidden=logits.hidden + index[index.index("[") :])
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            head = f"lambda hidden: hidden @ {editing.operand(source, node.right)}"
            return _Logits(head, editing.operand(source, node.left))
        if (
            isinstance(node, ast.Attribute)
            and node.attr == "logits"
            and isinstance(node.value, ast.Call)
        ):
            return _of_transformers(self._evidence, source, node.value)
        if not isinstance(node, ast.Call):
            raise Unpatchable
        if module := self._evidence.module(source, node.func):
            return self._through_module(node, module)
        if syntax.last_name(node) == "linear" and node.args:
            rest = ", ".join(source.of(each) for each in editing.arguments(node)[1:])
            head = f"lambda hidden: {source.of(node.func)}(hidden, {rest})"
            return _Logits(head, editing.operand(source, node.args[0]))
        if syntax.last_name(node) in _RESHAPES:
            return self.trace(syntax.receiver(node))
        raise Unpatchable


def _of_transformers(evidence: Evidence, source: Source, call: ast.Call) -> _Logits:
    module = evidence.module(source, call.func)
    if not module or "get_output_embeddings" not in module.switches:
        raise Unpatchable
    owner = source.of(call.func)
    given = [each for each in editing.arguments(call) if getattr(each, "arg", "") != "labels"]
    hidden = f"{owner}.base_model({', '.join(map(source.of, given))}).last_hidden_state"
    return _Logits(f"{owner}.get_output_embeddings()", hidden)


def _change(
    evidence: Evidence,
    source: Source,
    node: ast.expr,
    logits: _Logits,
    rest: list[str],
    size: int,
    chunks: int,
) -> Change:
    """`rest` are the targets and the options."""
    name, need = checkpoint_name(source)
    arguments = [logits.head, logits.hidden, rest[0], f"chunks={chunks}", *rest[1:]]
    statement = syntax.statement_of(source, node)
    text = editing.call_of(source, statement, "chunked_cross_entropy", arguments)
    return Change(
        f"take the loss in {chunks} chunks",
        f"chunks of {ast.unparse(node)}",
        Cost.RECOMPUTED_HEAD,
        size,
        source,
        [*logits.edits, source.replace(node, text)],
        [Need(_CHUNKED.replace("{checkpoint}", name), (TORCH, need))],
        doubt="code that the runs did not reach may read the logits" if logits.is_emptied else None,
        stronger=lambda: _change(evidence, source, node, logits, rest, size, 4 * chunks),
    )


def _options(source: Source, call: ast.Call, criterion: Module | None) -> list[str]:
    if criterion:
        if criterion.settings.get("reduction") != "mean" or criterion.has_buffers:
            raise Unpatchable
        defaults = {"ignore_index": -100, "label_smoothing": 0.0}
        own = [name for name in _OPTIONS if criterion.settings.get(name) != defaults[name]]
        return [f"{name}={source.of(call.func)}.{name}" for name in own]
    options = [each for each in call.keywords if ast.unparse(each) != "reduction='mean'"]
    if any(each.arg not in _OPTIONS for each in options):
        raise Unpatchable
    return [source.of(each) for each in options]


def _written_out(evidence: Evidence, source: Source, call: ast.Call) -> Iterator[Change]:
    criterion = evidence.module(source, call.func)
    is_loss = (
        "CrossEntropyLoss" in criterion.classes
        if criterion
        else syntax.last_name(call) == "cross_entropy"
    )
    if is_loss and len(call.args) == 2:
        size = _COPIES * evidence.site(source, call.args[0]).bytes
        logits = _Tracer(evidence, source, call).trace(call.args[0])
        rest = [source.of(call.args[1]), *_options(source, call, criterion)]
        yield _change(evidence, source, call, logits, rest, size, 2 * evidence.parts_for(size))


def _within_model(evidence: Evidence, source: Source, call: ast.Call) -> Iterator[Change]:
    """`model(..., labels=...).loss`, of a causal language model from Transformers."""
    module, labels = evidence.module(source, call.func), editing.keyword(call, "labels")
    if not (module and labels and re.search("CausalLM|LMHeadModel", module.classes[0])):
        return
    logits = _of_transformers(evidence, source, call)
    logits = replace(logits, hidden=f"{logits.hidden}[:, :-1]")
    node: ast.AST = source.parents[call]
    if isinstance(node, ast.Assign) and isinstance(name := node.targets[0], ast.Name):
        uses = [
            use for each in syntax.following(source, node) for use in syntax.uses(each, name.id)
        ]
        if len(uses) != 1 or liveness.is_read_after(
            source, syntax.statement_of(source, uses[0]), name.id
        ):
            return
        logits, node = replace(logits, edits=[source.remove(node)]), source.parents[uses[0]]
    heads = [each.site for each in module.children.values() if "Linear" in each.classes]
    if isinstance(node, ast.Attribute) and node.attr == "loss" and heads:
        size = _COPIES * max(site.bytes for site in heads)
        rest = [f"{editing.operand(source, labels)}[:, 1:]"]
        yield _change(evidence, source, node, logits, rest, size, 2 * evidence.parts_for(size))


def in_chunks(evidence: Evidence) -> Iterator[Change]:
    for source, call, site in evidence.each(ast.Call):
        if evidence.leads_to_peak(site):
            with contextlib.suppress(Unpatchable):
                yield from _written_out(evidence, source, call)
                yield from _within_model(evidence, source, call)
