"""The logits that Transformers' Trainer collects for `compute_metrics`."""

import ast
import re
from collections.abc import Iterator

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.source import Source

_PREPROCESS = "preprocess_logits_for_metrics"
_BEST = "lambda logits, labels: (logits[0] if isinstance(logits, tuple) else logits).argmax(-1)"


def _only_best(source: Source, trainer: ast.Call, size: int) -> Iterator[Change]:
    """If the metrics take the best class at once, each batch can do that itself."""
    metrics = editing.keyword(trainer, "compute_metrics") or trainer
    for function in syntax.functions_named(source, ast.unparse(metrics)):
        reductions = syntax.calls(function, "argmax")
        if len(reductions) == 1 and not editing.keyword(trainer, _PREPROCESS):
            owner = getattr(reductions[0].func, "value", None)
            is_method = owner and not re.fullmatch("np|numpy|torch", ast.unparse(owner))
            logits = owner if owner and is_method else reductions[0].args[0]
            statement = syntax.statement_of(source, reductions[0])
            edits = [source.replace(reductions[0], source.of(logits))]
            if ast.unparse(statement) == f"{ast.unparse(logits)} = {ast.unparse(reductions[0])}":
                edits = [source.remove(statement)]
            edits += editing.set_keywords(source, trainer, {_PREPROCESS: _BEST})
            what = "keep only the best class of each evaluated batch"
            yield Change(what, what, Cost.FREE, size, source, edits)


def collected_logits(evidence: Evidence) -> Iterator[Change]:
    sites = [module.site for module in evidence.profile.modules]
    if evidence.profile.peak_phase != "forward" or not any(site.calls for site in sites):
        return
    # What no call of a module accounts for has been collected between them.
    size = evidence.peak - max(site.rise for site in sites)
    size -= sum(module.trained for module in evidence.profile.modules)
    for source, call, _ in evidence.each(ast.Call):
        if editing.keyword(call, "compute_metrics"):
            yield from _only_best(source, call, size)
        is_collected = any("compute_metrics" in each.text for each in evidence.sources)
        if (
            syntax.last_name(call).endswith("TrainingArguments")
            and is_collected
            and evidence.on_gpu
        ):
            what = "move evaluated logits off the GPU, with `eval_accumulation_steps=1`"
            edits = editing.set_keywords(source, call, {"eval_accumulation_steps": "1"})
            yield Change(what, what, Cost.FREE, size + 1, source, edits)
