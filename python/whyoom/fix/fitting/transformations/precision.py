"""Lower precision, which changes the results: it is measured for the table, and never applied."""

import ast
import contextlib
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.needs import TORCH
from whyoom.fix.source import Unpatchable

_WHAT = "bfloat16 autocast"


def autocast(evidence: Evidence) -> Iterator[Change]:
    """Around the statements of the outermost block that lead to the peak with a graph."""
    if evidence.profile.is_half or evidence.profile.peak_phase == "update":
        return
    size = evidence.peak // 3
    device = "cuda" if evidence.on_gpu else "cpu"
    for source, call, _ in evidence.each(ast.Call):
        if syntax.last_name(call).endswith("TrainingArguments"):
            options = {"bf16": "True"} | ({"use_cpu": "True"} if device == "cpu" else {})
            edits = editing.set_keywords(source, call, options)
            yield Change(_WHAT, _WHAT, Cost.OTHER_RESULTS, size, source, edits)
            return
    calls = [
        each
        for each in evidence.each(ast.Call)
        if each[2].has_graph and evidence.leads_to_peak(each[2])
    ]
    for source, call, _ in sorted(calls, key=lambda each: each[2].first)[:1]:
        statements = [syntax.statement_of(source, call)]
        for statement in syntax.following(source, statements[0]):
            value = getattr(statement, "value", statement)
            if not isinstance(statement, ast.Assign) or not evidence.site(source, value).has_graph:
                break
            statements.append(statement)
        with contextlib.suppress(Unpatchable):
            if not syntax.calls(statements[0], "backward"):
                edits = editing.within(
                    source, statements, f'torch.autocast("{device}", torch.bfloat16)'
                )
                yield Change(_WHAT, _WHAT, Cost.OTHER_RESULTS, size, source, edits, [TORCH])
