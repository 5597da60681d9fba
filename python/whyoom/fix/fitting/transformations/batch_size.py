"""A smaller batch: with a framework's own accumulation, or alone, which may change the results."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from whyoom.fix import syntax
from whyoom.fix.fitting import editing
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.source import Edit, Source

_BATCH = re.compile(r"(.*[_-])?(batch([_-]?size)?|bs|bsz)([_-].*)?", re.IGNORECASE)
_ACCUMULATION = re.compile(r".*(accum.*(steps|batches|iter)|grad.*accum).*", re.IGNORECASE)
_NOT_TRAINING = re.compile(r"eval|val|test|infer|predict", re.IGNORECASE)
# By a class's name, the keyword by which it adds up gradients.
_ACCUMULATORS = {
    r"\w*TrainingArguments|SFTConfig": "gradient_accumulation_steps",
    r"Trainer": "accumulate_grad_batches",
}


@dataclass(frozen=True)
class Knob:
    """A whole number that has a name, in the source or as a word of the command."""

    name: str
    value: int
    source: Source | None = None
    node: ast.expr | None = None
    word: int = 0

    def turned(self, command: list[str], value: int) -> tuple[list[Edit], dict[int, str]]:
        if self.source and self.node:
            return [self.source.replace(self.node, str(value))], {}
        return [], {self.word: re.sub(r"\d+$", str(value), command[self.word])}


def _named_values(source: Source) -> Iterator[tuple[str, ast.expr | None]]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.keyword) and node.arg:
            yield node.arg, node.value
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            yield syntax.last_name(syntax.targets(node)[0]), node.value
        elif isinstance(node, ast.Dict):
            keys = (str(getattr(key, "value", "")) for key in node.keys)
            yield from zip(keys, node.values, strict=True)
        elif isinstance(node, ast.arguments):
            names = (each.arg for each in node.args[::-1])
            yield from zip(names, node.defaults[::-1], strict=False)
        elif isinstance(node, ast.Call) and syntax.last_name(node) in ("add_argument", "option"):
            flags = [str(getattr(each, "value", "")) for each in node.args]
            yield max(flags, key=len, default="").lstrip("-"), editing.keyword(node, "default")


def _knobs(evidence: Evidence, pattern: re.Pattern[str]) -> list[Knob]:
    """What the command sets hides the default of that name."""
    found = []
    for index, word in enumerate(evidence.command[1:], 1):
        joined = word if "=" in word else f"{evidence.command[index - 1]}={word}"
        if (given := re.fullmatch(r"-*([\w.-]+)=(\d+)", joined)) and pattern.fullmatch(
            given[1].rpartition(".")[2]
        ):
            found.append(Knob(given[1], int(given[2]), word=index))
    taken = {each.name.replace("-", "_") for each in found}
    for source in evidence.sources:
        for name, node in _named_values(source):
            value = getattr(node, "value", None)
            if (
                type(value) is int
                and pattern.fullmatch(name)
                and name.replace("-", "_") not in taken
            ):
                found.append(Knob(name, value, source, node))
    return found


def batch_sizes(evidence: Evidence) -> list[Knob]:
    return [
        knob
        for knob in _knobs(evidence, _BATCH)
        if knob.value > 1
        and not _ACCUMULATION.fullmatch(knob.name)
        and not re.search("idx|index|num|log|max", knob.name)
    ]


def _activations(evidence: Evidence) -> int:
    """What a smaller batch can lower: the most that one call of a module or a function adds."""
    if evidence.profile.peak_phase == "update":
        return 0
    sites = [module.site for module in evidence.profile.modules]
    sites += [site for _, _, site in evidence.each(ast.Call) if site.has_graph or site.calls > 1]
    return max(
        (max(site.kept, site.rise) for site in sites if evidence.leads_to_peak(site)), default=0
    )


def _is_training(evidence: Evidence) -> bool:
    sites = [module.site for module in evidence.profile.modules]
    return any(evidence.leads_to_peak(site) and evidence.is_trained(site) for site in sites)


def divided(evidence: Evidence, knob: Knob, factor: int, cost: Cost = Cost.OTHER_RESULTS) -> Change:
    value = max(knob.value // factor, 1)
    edits, words = knob.turned(evidence.command, value)
    return Change(
        f"`{knob.name}` {value}, and not {knob.value}",
        f"smaller {knob.name} {knob.value}",
        cost,
        _activations(evidence),
        knob.source,
        edits,
        words=words,
        stronger=lambda: divided(evidence, knob, 2 * factor, cost) if value > 1 else None,
    )


def smaller(evidence: Evidence) -> Iterator[Change]:
    """Where nothing is trained at the peak, the results may well stay the same."""
    factor, is_training = evidence.parts_for(_activations(evidence)), _is_training(evidence)
    knobs = sorted(batch_sizes(evidence), key=lambda knob: -knob.value)
    for knob in knobs[:3]:
        if not is_training:
            yield divided(evidence, knob, factor, Cost.PARTS)
        elif not _NOT_TRAINING.search(knob.name):
            yield divided(evidence, knob, factor)


def _accumulating(evidence: Evidence, batch: Knob, factor: int) -> Change | None:
    factor = next((n for n in range(factor, batch.value) if batch.value % n == 0), batch.value)
    edits, words = batch.turned(evidence.command, batch.value // factor)
    source, steps = batch.source, factor
    if existing := _knobs(evidence, _ACCUMULATION):
        steps *= existing[0].value
        more, other_words = existing[0].turned(evidence.command, steps)
        words, other = words | other_words, existing[0].source
    else:
        makers = [
            (other, call, name)
            for pattern, name in _ACCUMULATORS.items()
            for other in evidence.sources
            for call in syntax.calls(other.tree, pattern)
            if not editing.keyword(call, name)
        ]
        if not makers:
            return None
        other, call, name = makers[0]
        more = editing.set_keywords(other, call, {name: str(steps)})
    if source and other and source is not other:
        return None
    sites = [module.site for module in evidence.profile.modules]
    return Change(
        f"batch {batch.value // factor}, with {steps} accumulation steps",
        f"accumulate {batch.name}",
        Cost.RANDOM_PARTS
        if any(site.is_random or site.mixes_rows for site in sites)
        else Cost.PARTS,
        _activations(evidence),
        source or other,
        [*edits, *more],
        words=words,
        stronger=lambda: (
            _accumulating(evidence, batch, 2 * factor) if factor < batch.value else None
        ),
    )


def with_accumulation(evidence: Evidence) -> Iterator[Change]:
    knobs = [knob for knob in batch_sizes(evidence) if not _NOT_TRAINING.search(knob.name)]
    factor = evidence.parts_for(_activations(evidence))
    if knobs and _is_training(evidence) and (change := _accumulating(evidence, knobs[0], factor)):
        yield change
