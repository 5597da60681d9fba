"""What each remedy for a high peak says."""

from collections.abc import Iterator

from whyoom.report.messages.phrases import cite_loop
from whyoom.report.model import Remedy, ReportData
from whyoom.sizes import format_size
from whyoom.thresholds import ESTIMATED_TRUNCATION_WINDOW


def _layer(remedy: Remedy) -> str:
    return f"`{remedy['modules']}`" if remedy["modules"] else "a recurrent layer"


def describe_remedy(remedy: Remedy, report: ReportData) -> str:
    loop = cite_loop(remedy["loop"], report) if remedy["loop"] else "the loop"
    return {
        "mend-finding": f"stop the growth in {loop}",
        "truncate": f"truncate the graph of {loop} to {ESTIMATED_TRUNCATION_WINDOW} iterations",
        "no-grad": "use `torch.no_grad()` if this only evaluates: no backward() used its graph",
        "smaller-batch": "halve the batch, and accumulate gradients over two",
        "checkpoint": f"run the blocks of `{remedy['modules']}` under `torch.utils.checkpoint`",
        "lighter-optimizer": "use an optimizer with 8-bit state, or shard the state over ranks",
        "flatten-parameters": f"call `flatten_parameters()` on {_layer(remedy)} once, after its "
        "weights were last copied or replaced",
    }[remedy["kind"]]


def describe_waste(report: ReportData) -> Iterator[str]:
    """What the peak holds for nothing, which is worth saying even if the program fits."""
    for remedy in report["peak"]["remedies"]:
        if remedy["kind"] == "flatten-parameters":
            yield (
                f"{format_size(remedy['saves'])} of the peak is copies of the weights of "
                f"{_layer(remedy)}. They are not in one block, so every call copies them for "
                "cuDNN. Call `flatten_parameters()` on it once, after they were last copied or "
                "replaced."
            )
