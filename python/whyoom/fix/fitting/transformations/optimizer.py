"""An optimizer's step without temporaries as large as all the weights."""

import ast
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence


def temporaries(evidence: Evidence) -> Iterator[Change]:
    """A fused step has none. One that goes tensor by tensor has them for one tensor at a time."""
    if evidence.profile.peak_phase != "update":
        return
    weights = sum(module.trained for module in evidence.profile.modules) or evidence.peak // 5
    for source, call, site in evidence.each(ast.Call):
        is_constructor = syntax.last_name(call)[:1].isupper()
        if not (site.value and site.value.kind == "optimizer" and is_constructor):
            continue
        name, options = syntax.last_name(call), site.value.options
        single = {"foreach": "False"}
        fused = {"fused": "True"} | (single if editing.keyword(call, "foreach") else {})
        on_gpu = any(
            each.value and each.value.device == "cuda" for _, _, each in evidence.each(ast.expr)
        )
        forms = [
            (f"use the fused step of `{name}`", fused, "fused"),
            (f"let `{name}` update one tensor at a time", single, "foreach"),
        ]
        for what, values, option in forms if on_gpu else forms[::-1]:
            if (
                option in options
                and ast.unparse(editing.keyword(call, option) or call) != values[option]
            ):
                edits = editing.set_keywords(source, call, values)
                yield Change(what, f"{what} {ast.unparse(call)}", Cost.FREE, weights, source, edits)
