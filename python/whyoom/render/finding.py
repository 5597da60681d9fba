"""The labelled rows that describe one finding, for any view."""

from collections.abc import Iterator

from whyoom.report.messages.libraries import keeping_library
from whyoom.report.messages.phrases import cite, count, duration, roughly, scoped_name, unit_of
from whyoom.report.messages.postmortem import (
    MOST_LISTED_WASTE,
    STATE_PARTS,
    describe_request,
    describe_step,
    describe_tensors,
    explain_waste,
)
from whyoom.report.model import (
    FindingData,
    Forecast,
    HolderData,
    LikelyPatch,
    OutOfMemory,
    Place,
    ReportData,
)
from whyoom.sizes import format_size

_MOST_LISTED_HOLDERS = 4
_MOST_LISTED_TENSORS = 4
_LISTED_SHARE = 0.03
# The causes for which it matters what the tensors were.
ABOUT_TENSORS = ("step-too-large", "absurd-request", "model-too-large", "fragmentation", "fraction")
_EVIDENCE = {
    "made": "this line made what is held; it was not seen to be kept here",
    "stored": "this line stores to that name; it was not watched doing so",
}
_BOUNDS = {
    "limit": "under the limit",
    "card": "on the GPU",
    "cgroup": "in the cgroup",
    "machine": "on the machine",
}


def line_at_fault(finding: FindingData) -> Place | None:
    """The one that the finding's `reason` is said of."""
    return keeping_library(finding) or finding["blame"]


def _contents(holder: HolderData) -> str:
    """`-> 3,400 autograd nodes -> 200 tensors, 12.5 MiB`."""
    steps = []
    if holder["graph_nodes"]:
        steps.append(count(holder["graph_nodes"], "autograd node"))
    if holder["has_pools"]:
        steps.append("CUDA graphs and their pools")
    elif holder["storages"]:
        off_device = "pinned tensor" if holder["pinned"] else "array"
        noun = off_device if holder["array_bytes"] > holder["tensor_bytes"] else "tensor"
        steps.append(count(holder["storages"], noun))
    elif not steps and holder["items"]:
        steps.append(count(holder["items"], "item"))
    size = holder["tensor_bytes"] + holder["host_bytes"]
    return "".join(f" -> {step}" for step in steps) + (f", {format_size(size)}" if size else "")


def _held_by(holder: HolderData, finding: FindingData) -> Iterator[tuple[str, str]]:
    counted_at, unit = finding["counted_at"], unit_of(finding["loop"])
    if holder["root"] == "cycle":
        yield "held by", f"no variable, only this cycle: {holder['path']}"
        return
    contents = _contents(holder)
    when = f" at {unit} {counted_at:,}" if contents and counted_at else ""
    yield "held by", scoped_name(holder) + contents + when
    tail = holder["tail"]
    if tail and not tail.endswith("a saved tensor"):
        yield "", f"by way of {tail.removeprefix(' -> ')}"
    if holder["shared_with"] and not finding["waiting"]:
        alone = format_size(max(holder["exclusive_bytes"], 0))
        other = holder["shared_with"]
        yield "shared", f"`{other}` leads there too, so dropping this alone frees {alone}"


def _quoted(place: Place, report: ReportData) -> str:
    return f"{cite(place, report)}  {(place['source'] or '').strip()}"


def _forecast(forecast: Forecast, unit: str) -> str:
    return (
        f"{format_size(forecast['free'])} is free {_BOUNDS[forecast['against']]}: out of memory in "
        f"about {count(roughly(forecast['steps']), f'more {unit}')}, "
        f"{duration(forecast['seconds'])} at this pace"
    )


def _content_rows(error: OutOfMemory, report: ReportData) -> Iterator[tuple[str, str]]:
    least = _LISTED_SHARE * (error["allocated"] + error["requested"])
    # The peak's parts give the sum of many small weights, and of their gradients and state.
    groups = [
        group
        for group in error["tensors"]
        if group["bytes"] >= least * (group["count"] if group["part"] in STATE_PARTS else 1)
    ]
    for index, group in enumerate(groups[:_MOST_LISTED_TENSORS]):
        size = format_size(group["bytes"])
        yield "" if index else "largest", f"{size}  {describe_tensors(group, report)}"
    for index, waste in enumerate(error["waste"][:MOST_LISTED_WASTE]):
        what, _ = explain_waste(waste, report)
        yield "" if index else "wasted", f"{format_size(waste['bytes'])}  {what}"


def _error_rows(
    error: OutOfMemory, finding: FindingData, report: ReportData
) -> Iterator[tuple[str, str]]:
    if error["at"] and error["at"] != finding["blame"]:
        yield "failed at", _quoted(error["at"], report)
    if step := describe_step(finding, report):
        yield "step", step
    if error["step"] and not error["outside_allocator"]:
        yield "request", describe_request(error)
    if error["cause"] in ABOUT_TENSORS:
        yield from _content_rows(error, report)
    for index, holder in enumerate(error["holders"][:_MOST_LISTED_HOLDERS]):
        if index and holder["tensor_bytes"] < _LISTED_SHARE * error["allocated"]:
            break
        size = format_size(holder["tensor_bytes"])
        graph = " and its graph" if holder["graph_nodes"] else ""
        yield "" if index else "held then", f"{size}  {scoped_name(holder)}{graph}"


def _patch_rows(likely: LikelyPatch, report: ReportData) -> Iterator[tuple[str, str]]:
    previous = None
    for line in likely["lines"]:
        place = cite(line, report)
        shown = " " * len(place) if place == previous else place
        yield "" if previous else "patch", f"{shown}  {line['source']}"
        previous = place
    caveat = ", and may change the results" if likely["changes_results"] else ""
    yield "", f"not yet proved{caveat}: `whyoom fix` tries it"


def finding_rows(finding: FindingData, report: ReportData) -> Iterator[tuple[str, str]]:
    unit = unit_of(finding["loop"])
    if finding["where"]:
        yield "in", finding["where"]
    if "error" in finding:
        yield from _error_rows(finding["error"], finding, report)
    elif finding["holders"]:
        yield from _held_by(finding["holders"][0], finding)
        for other in finding["holders"][1:]:
            yield "and by", scoped_name(other) + _contents(other)
    if keeping_library(finding):
        own_files = {place["file"] for place in finding["stack"] + finding["made_stack"]}
        if finding["blame"] and finding["blame"]["file"] in own_files:
            yield "your line", _quoted(finding["blame"], report)
    elif finding["library"]:
        yield "through", _quoted(finding["library"], report)
    made, blame = finding["made_at"], finding["blame"]
    if made and made != blame and "error" not in finding:
        yield "made at", _quoted(made, report)
    is_explained = finding["kind"].startswith("cycle") or keeping_library(finding)
    if finding["evidence"] in _EVIDENCE and finding["holders"] and not is_explained:
        yield "evidence", _EVIDENCE[finding["evidence"]]
    if finding["peak_bytes_per_iteration"] and finding["kind"] != "step-grows":
        more = format_size(finding["peak_bytes_per_iteration"])
        yield "besides", f"each iteration needs {more} more at its peak than the last"
    if finding["forecast"]:
        yield "forecast", _forecast(finding["forecast"], unit)
    yield "fix", finding["advice"]
    if likely := finding.get("likely_patch"):
        yield from _patch_rows(likely, report)
