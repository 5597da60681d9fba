"""What each kind of note says."""

from whyoom.report.messages.phrases import Phrases
from whyoom.report.model import present
from whyoom.sizes import format_size


def describe_note(it: Phrases) -> str:
    note = it.finding
    grows = f"{it.name} grows by {it.rate} per {it.iteration}"
    grown = format_size(note["grown"] or 0)
    match note["kind"]:
        case "small-values":
            return f"{grows}: plain values, too few to matter."
        case "collected":
            total = format_size(note["bytes_per_iteration"] * it.loop_facts["iterations"])
            return f"{it.name} collects {total} in {it.loop}, and stops there."
        case "bounded":
            holder = it.first
            each = (holder["tensor_bytes"] + holder["host_bytes"]) / max(holder["count"], 1)
            capacity = present(holder["capacity"])
            full = format_size(each * capacity)
            return f"{grows}, until it is full at {capacity:,} items, about {full}."
        case "training-state":
            return f"gradients and optimizer state grow in {it.loop}, as more parameters train."
        case "settled":
            return f"{it.name} grew by {grown} until iteration {note['highest_at']} of {it.loop}."
        case "released":
            return f"{grows}, up to {grown}, and is released again."
        case "more-operations":
            return (
                f"each {it.iteration} needs {it.rate} more than the last, on average, because it "
                "runs more operations, as an adaptive solver may. Nothing is kept."
            )
        case "longer-input":
            return (
                f"each {it.iteration} needs {it.rate} more than the last, because its input grows, "
                "as in generation without a cache. Nothing is kept, but the longest input must fit."
            )
        case "garbage":
            return (
                f"objects in cycles pile up by {it.rate} per iteration, until Python collects them."
            )
        case _:
            where = it.cite(note["blame"]) if note["blame"] else it.loop
            return (
                f"a library keeps {it.rate} per iteration at {where}: "
                "likely a cache for each new shape."
            )
