"""An optimizer's step without temporaries as large as all the weights."""

import ast
from collections.abc import Iterator

from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.source import Source


def _makes_it(evidence: Evidence, source: Source, call: ast.Call) -> bool:
    """And is no function of the program's that returns it, nor a wrapper that is given it."""
    given = [evidence.site(source, each).value for each in call.args]
    is_own = evidence.is_own_function(call)
    return not is_own and not any(each and each.kind == "optimizer" for each in given)


def temporaries(evidence: Evidence) -> Iterator[Change]:
    """A fused step has none. One that goes tensor by tensor has them for one tensor at a time."""
    if evidence.profile.peak_phase != "update":
        return
    weights = sum(module.trained for module in evidence.profile.modules) or evidence.peak // 5
    # Of several optimizers, the one that was made last is the likeliest to be stepping.
    for source, call, site in sorted(evidence.each(ast.Call), key=lambda each: -each[2].first):
        if not (
            site.value and site.value.kind == "optimizer" and _makes_it(evidence, source, call)
        ):
            continue
        name, options = site.value.type, site.value.options
        single = {"foreach": "False"}
        fused = {"fused": "True"} | (single if editing.keyword(call, "foreach") else {})

        forms = [
            (f"use the fused step of `{name}`", fused, "fused"),
            (f"let `{name}` update one tensor at a time", single, "foreach"),
        ]
        # On the CPU, one at a time is what an optimizer does unless it is told otherwise.
        is_told = editing.keyword(call, "foreach") and not evidence.on_gpu
        for what, values, option in forms[::-1] if is_told else forms:
            if (
                option in options
                and ast.unparse(editing.keyword(call, option) or call) != values[option]
            ):
                edits = editing.set_keywords(source, call, values)
                yield Change(what, f"{what} {ast.unparse(call)}", Cost.FREE, weights, source, edits)
