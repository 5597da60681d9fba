"""What each remedy for a high peak says."""

from collections.abc import Iterator

from whyoom.report.messages.phrases import cite_loop
from whyoom.report.messages.postmortem import explain_waste
from whyoom.report.model import Remedy, ReportData
from whyoom.sizes import format_size
from whyoom.thresholds import ESTIMATED_TRUNCATION_WINDOW


def _layer(remedy: Remedy) -> str:
    return f"`{remedy['modules']}`" if remedy["modules"] else "a recurrent layer"


def _halving(report: ReportData) -> str:
    steps = (finding["error"]["step"] for finding in report["findings"] if "error" in finding)
    step = next(steps, None)
    if step and step["input"] and step["input"]["sizes"][:1] == [1]:
        return "halve the size of the input, since the batch is 1 already"
    if step and not step["trains"]:
        return "halve the batch"
    return "halve the batch, and accumulate gradients over two"


def describe_remedy(remedy: Remedy, report: ReportData) -> str:
    loop = cite_loop(remedy["loop"], report) if remedy["loop"] else "the loop"
    return {
        "mend-finding": f"stop the growth in {loop}",
        "truncate": f"truncate the graph of {loop} to {ESTIMATED_TRUNCATION_WINDOW} iterations",
        "no-grad": "use `torch.no_grad()` where no backward() uses the graph",
        "smaller-batch": _halving(report),
        "smaller-input": "keep inputs to the size of those before",
        "checkpoint": f"run the blocks of `{remedy['modules']}` under `torch.utils.checkpoint`",
        "lighter-optimizer": "use an optimizer with 8-bit state, or shard the state over ranks",
        "flatten-parameters": f"call `flatten_parameters()` on {_layer(remedy)} once, after its "
        "weights were last copied or replaced",
    }[remedy["kind"]]


def describe_waste(report: ReportData) -> Iterator[str]:
    """What the peak holds for nothing, which is worth saying even if the program fits."""
    for waste in report["peak"]["waste"]:
        # What a finding names has its own advice.
        if waste["noted"] and not report["findings"]:
            what, advice = explain_waste(waste, report)
            yield f"{format_size(waste['bytes'])} of the peak is {what}. {advice}"
    for remedy in report["peak"]["remedies"]:
        if remedy["kind"] == "flatten-parameters":
            yield (
                f"{format_size(remedy['saves'])} of the peak is copies of the weights of "
                f"{_layer(remedy)}. They are not in one block, so every call copies them for "
                "cuDNN. Call `flatten_parameters()` on it once, after they were last copied or "
                "replaced."
            )
