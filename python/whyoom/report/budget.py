"""Whether a run's peak is within a budget. A peak that was not all seen can only be over it."""

from typing import Literal, NamedTuple

from whyoom.report.model import ReportData
from whyoom.sizes import format_size

Outcome = Literal["within", "over", "unknown"]


class Judgement(NamedTuple):
    outcome: Outcome
    sentence: str


def highest_peak(report: ReportData) -> tuple[int, str]:
    """The bytes and the device. The report's own peak is of the GPU that ran out, if one did."""
    peak = report["peak"]
    alike = [
        (device["peak"], device["device"])
        for process in report["processes"]
        for device in process["devices"]
        if (device["device"] == "cpu") == (peak["device"] == "cpu")
    ]
    return max([(peak["bytes"], peak["device"]), *alike], key=lambda pair: pair[0])


def peak_doubts(report: ReportData) -> list[str]:
    """Why the peak may not be the one that a budget is meant for."""
    doubts = [f"not watched: {spot}" for spot in report["peak"].get("unwatched", ())]
    if report.get("simulated") and report["peak"]["device"] == "cpu":
        doubts.append("no tensor was made on the simulated GPU")
    return doubts


def judge_peak(report: ReportData, budget: int) -> Judgement:
    size, device = highest_peak(report)
    peak = f"the peak of {format_size(size)} on {device}"
    limit = f"the budget of {format_size(budget)}"
    if size > budget:
        return Judgement("over", f"{peak} is over {limit}, by {format_size(size - budget)}")
    if doubts := peak_doubts(report):
        return Judgement("unknown", f"cannot tell whether the peak is within {limit}: {doubts[0]}")
    simulated = report["simulated"]
    estimate = ", as far as the simulator can tell" if simulated and not simulated["exact"] else ""
    return Judgement("within", f"{peak} is within {limit}{estimate}")
