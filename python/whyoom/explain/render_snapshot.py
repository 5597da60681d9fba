"""Words the report on a PyTorch memory snapshot."""

from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Literal

from rich.console import Console

from whyoom.explain.model import Frame, Replay, Site, SnapshotReport, Trace, Usage
from whyoom.render.layout import print_headline, print_notes, print_sizes
from whyoom.report.model import present
from whyoom.sizes import format_size
from whyoom.thresholds import LISTED_SITE_SHARE

_SHOWN_SITES = 5
_LONGEST_NAME = 80
_PARTS: dict[Literal["allocated", "pending", "releasable", "stranded"], str] = {
    "allocated": "live tensors",
    "pending": "freed, but still in use on another stream",
    "releasable": "cache, which PyTorch gives back when the device is full",
    "stranded": "gaps that it cannot give back (fragmentation)",
}


def _place(frame: Frame) -> str:
    # A Windows path takes either separator, and the snapshot may come from either system.
    file = "/".join(PureWindowsPath(frame["file"]).parts[-2:]).lstrip("\\")
    return f"{file[-_LONGEST_NAME:]}:{frame['line']}"


def _site(site: Site) -> str:
    frame, caller = site["made_at"], site["called_from"]
    if not frame:
        return "the backward pass" if site["backward"] else "no stack, or before the trace began"
    text = f"{_place(frame)} in {frame['function'][:_LONGEST_NAME]}"
    return f"{text}, from {_place(caller)}" if caller else text


def _print_sites(console: Console, title: str, sites: list[Site], total: int) -> None:
    """With a `total`, sites with little of it are left out and the remainder is shown."""
    least = LISTED_SITE_SHARE * total
    shown = [site for site in sites[:_SHOWN_SITES] if site["bytes"] >= least] or sites[:1]
    if not shown:
        return
    width = len(f"{max(site['blocks'] for site in shown):,}")
    rows = [(site["bytes"], f"{site['blocks']:>{width},}  {_site(site)}") for site in shown]
    rest = total - sum(size for size, _ in rows)
    if total and rest >= least:
        rows.append((rest, f"{'':{width}}  elsewhere"))
    print_sizes(console, title, rows, total)


def _headline(report: SnapshotReport, usage: Usage) -> str:
    trace, device = report["trace"], f"GPU {usage['device']}"
    if trace and (failure := trace["out_of_memory"]):
        where = f", at {_place(failure['made_at'])}" if failure["made_at"] else ""
        return (
            f"{device} ran out of memory on a request of {format_size(failure['requested'])} "
            f"with {format_size(failure['free'])} free{where}"
        )
    text = (
        f"tensors hold {format_size(usage['allocated'])} of the "
        f"{format_size(usage['reserved'])} reserved on {device}"
    )
    if trace and trace["at_peak"] > trace["at_end"]:
        text += f", and peaked at {format_size(trace['at_peak'])}"
    return text


def _print_settings(console: Console, replay: Replay, trace: Trace) -> None:
    verdicts = {None: "", True: ": fits", False: ": does not fit"}
    rows = [
        (each["needs"], (each["option"] or "the run's own settings") + verdicts[each["fits"]])
        for each in replay["settings"]
        if each["needs"] is not None
    ]
    title = "the least memory that this trace needs, by replay"
    if failure := trace["out_of_memory"]:
        title += f" (PyTorch could get {format_size(failure['available'])})"
    if rows:
        print_sizes(console, title + ":", rows, 0)


def _advice(replay: Replay) -> str:
    own = replay["settings"][0]
    if replay["advised"]:
        best = next(each for each in replay["settings"] if each["option"] == replay["advised"])
        saved = present(own["needs"]) - present(best["needs"])
        return (
            f"PYTORCH_CUDA_ALLOC_CONF={replay['advised']} would save "
            f"{format_size(saved)}"
            f"{', which is still not enough' if best['fits'] is False else ''}."
        )
    if own["fits"]:
        return (
            "From a fresh start this trace fits, so the gaps probably formed before it began. "
            "Record from the start of the run to compare settings."
        )
    return "No allocator setting would help much: to need less, hold fewer or smaller tensors."


def _notes(report: SnapshotReport) -> Iterator[tuple[str, str]]:
    trace, replay, snapshot = report["trace"], report["replay"], report["snapshot"]
    if not trace:
        yield (
            "next",
            "There is no trace, so nothing can be said of the peak, growth or other settings. "
            "Call torch.cuda.memory._record_memory_history() before the loop, and dump again.",
        )
    else:
        yield "setting", _advice(replay)
        span = (
            f"Tensors went from {format_size(trace['at_start'])} to "
            f"{format_size(trace['at_end'])} over {trace['allocations']:,} allocations"
        )
        if trace["growing_sites"]:
            yield (
                "growth",
                f"{span}. If the trace spans several iterations, something keeps what those "
                "lines make; a snapshot cannot tell what, but `whyoom run YOUR_SCRIPT.py` can.",
            )
        else:
            yield "growth", f"{span}, and no line's share rose steadily."
        modelled, recorded = present(replay["peak_reserved"]), trace["peak_reserved"]
        if modelled == recorded:
            yield "check", f"The replay reserves {format_size(modelled)} at most, as the run did."
        else:
            yield (
                "check",
                f"The replay reserves {format_size(modelled)} at most, but the run reserved "
                f"{format_size(recorded)}: its figures may be off by as much.",
            )
    for other in snapshot["devices"]:
        if other["device"] != snapshot["device"]:
            yield (
                f"GPU {other['device']}",
                f"Tensors hold {format_size(other['allocated'])} of the "
                f"{format_size(other['reserved'])} reserved.",
            )


def show_snapshot(console: Console, report: SnapshotReport) -> None:
    snapshot, trace = report["snapshot"], report["trace"]
    if not snapshot["devices"]:
        print_headline(console, "the snapshot is empty: PyTorch had reserved no GPU memory")
        return
    usage = next(each for each in snapshot["devices"] if each["device"] == snapshot["device"])
    print_headline(console, _headline(report, usage))
    parts = [(usage[part], meaning) for part, meaning in _PARTS.items() if usage[part]]
    if parts:
        title = f"the {format_size(usage['reserved'])} reserved when the snapshot was taken:"
        print_sizes(console, title, parts, usage["reserved"])
    held = trace["at_end"] if trace else usage["requested"] + usage["pending"]
    _print_sites(
        console, "those tensors: how many, and where they were made:", snapshot["sites"], held
    )
    if trace:
        if trace["at_peak"] > trace["at_end"]:
            title = f"the same at the peak of {format_size(trace['at_peak'])}:"
            _print_sites(console, title, trace["peak_sites"], trace["at_peak"])
        _print_sites(console, "added steadily all through the trace:", trace["growing_sites"], 0)
        _print_settings(console, report["replay"], trace)
    print_notes(console, _notes(report))
