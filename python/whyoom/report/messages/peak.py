"""What each remedy for a high peak says."""

from whyoom.report.messages.phrases import cite_loop
from whyoom.report.model import Remedy, ReportData
from whyoom.thresholds import ESTIMATED_TRUNCATION_WINDOW


def describe_remedy(remedy: Remedy, report: ReportData) -> str:
    loop = cite_loop(remedy["loop"], report) if remedy["loop"] else "the loop"
    return {
        "mend-finding": f"stop the growth in {loop}",
        "truncate": f"truncate the graph of {loop} to {ESTIMATED_TRUNCATION_WINDOW} iterations",
        "no-grad": "use `torch.no_grad()` if this only evaluates: no backward() used its graph",
        "smaller-batch": "halve the batch, and accumulate gradients over two",
        "checkpoint": f"run the blocks of `{remedy['modules']}` under `torch.utils.checkpoint`",
        "lighter-optimizer": "use an optimizer with 8-bit state, or shard the state over ranks",
    }[remedy["kind"]]
