"""Words the report on an out-of-memory message."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Console

from whyoom.explain.model import Cause, MessageReport, Part
from whyoom.render.layout import print_headline, print_notes, print_sizes
from whyoom.sizes import format_size


class _Wording(NamedTuple):
    headline: str
    cause: str
    advice: str


_RUN = "`whyoom run YOUR_SCRIPT.py`"
_CAUSES: dict[Cause, _Wording] = {
    "bad-size": _Wording(
        "the request ({requested}) is far beyond this hardware: a shape is probably wrong",
        "Sizes like this come from an accidental broadcast, such as [N] with [N, 1], a dense "
        "copy of something sparse, or a size computed from bad data.",
        "Print the shapes that go into the last line of your own code in the traceback.",
    ),
    "over-capacity": _Wording(
        "one request of {requested} is more than all of {device} ({capacity})",
        "Freeing other memory cannot help: this one tensor would not fit on the empty device.",
        "Check the shapes at the last line of your own code in the traceback. If they are right, "
        "do that operation in chunks, or shrink the batch, the resolution or the sequence.",
    ),
    "fraction": _Wording(
        "this process may use only {allowed} of {device}, and has reached that limit",
        "The device had {free} free, but a per-process memory fraction is set.",
        "Raise or remove the set_per_process_memory_fraction() call, or the "
        "per_process_memory_fraction allocator setting. A framework may have set it for you.",
    ),
    "overcommitted": _Wording(
        "PyTorch counts {allocated} of tensors, more than is really on {device}",
        "Some of that is not on the device. Windows and WSL spill into system RAM until that "
        "runs out too, and some servers, such as vLLM asleep, unmap memory that is still counted.",
        f"Treat the device as full: use a smaller model or batch, or see what fills it: {_RUN}.",
    ),
    "other-processes": _Wording(
        "other processes hold {others} of the {capacity} on {device}",
        "The request would have fitted in the memory that other processes hold.",
        "List them with {monitor}. Look for an old notebook kernel, a crashed run, or several "
        "ranks that all chose the same device.",
    ),
    "other-library": _Wording(
        "{overhead} is held by this process, but outside PyTorch's tensors",
        "The {overhead} outside PyTorch's allocator is much more than a driver context needs.",
        "{outside_advice}",
    ),
    "private-pools": _Wording(
        "{private_pools} of {device} is unused, but set aside for CUDA graphs",
        "A CUDA graph keeps all the memory that it ever needs, and no other tensor may use that.",
        "Delete the graphs that are no longer replayed, let graphs share one pool, or capture "
        "fewer shapes. torch.compile makes graphs in its reduce-overhead and max-autotune modes.",
    ),
    "fragmentation": _Wording(
        "memory is fragmented: PyTorch has {fragments} unused, but not {requested} in one piece",
        "The unused {fragments} lies in gaps between live tensors. empty_cache() cannot help: "
        "PyTorch had just tried that.",
        "{defragment}",
    ),
    "refused": _Wording(
        "the driver refused {requested} although {device} had {free} free",
        "The device was not full, and the message cannot tell why. Likely: the host ran out of "
        "RAM or page file, a memory fraction or a limit on one allocation applies, or another "
        "process freed memory just afterwards.",
        "Watch the host's memory and {monitor} during a run, and search your code for "
        "set_per_process_memory_fraction.",
    ),
    "large-request": _Wording(
        "one request of {requested} is too much for what is left of {device} ({capacity})",
        "A single tensor of {requested} is a quarter of the device or more.",
        "Look at the last line of your own code in the traceback. Shrink the batch, the "
        "resolution or the sequence, or do that operation in chunks.",
    ),
    "full": _Wording(
        "{device} is full: live tensors hold {tensors} of its {capacity}",
        "The request was only the last straw. The message cannot tell a leak from an iteration "
        "that is too large. A failure after many good iterations suggests a leak or one unusually "
        "large input; a failure in the first two suggests too large a model or batch.",
        f"{_RUN} says which it is, and names the line. If you are not training, check that the "
        "code runs under torch.no_grad().",
    ),
    "host": _Wording(
        "the system refused {requested} of ordinary RAM; this is not about the GPU",
        "The message does not say how much was in use. If the request alone is near the "
        "machine's RAM, a shape is too large; if it is small, something else had filled the RAM.",
        f"Check the shapes at the last line of your own code in the traceback. {_RUN} shows what "
        "holds the rest.",
    ),
    "outside-allocator": _Wording(
        "the GPU ran out outside PyTorch's allocator, so the error has no figures",
        "The message cannot tell what filled it. At start-up it is usually another process, "
        "leaving no room for a context; later, this program's tensors, or too much pinned host "
        "memory. PyTorch before 1.0 words every out-of-memory error this way.",
        f"See who uses the device with {{monitor}}. If it is only this program, try {_RUN}.",
    ),
    "unknown": _Wording(
        "memory ran short on {device}, but this message cannot tell why",
        "{why_unknown}",
        f"{_RUN} records what the message leaves out. See who else uses the device with "
        "{monitor}.",
    ),
}
_PARTS: dict[Part, str] = {
    "tensors": 'live tensors ("allocated")',
    "private_pools": 'unused, but set aside for CUDA graphs ("private pools")',
    "fragments": 'gaps between tensors ("reserved", but not allocated)',
    "overhead": "this process, but not PyTorch's allocator: the driver and other libraries",
    "other_processes": "other processes",
    "rest": "not itemised: the driver, other processes{or_cache}",
    "free": "free",
}
_SEGMENTS = {
    "small": "The {requested} requested is a new cache segment; the tensor was at most 1 MiB.",
    "large": "The {requested} requested is a new cache segment; the tensor was of 1 to 10 MiB, "
    "or 18 to 20.",
}
_MONITORS = {"hip": "`rocm-smi --showpids`", "xpu": "`xpu-smi ps`", "mps": "Activity Monitor"}


def _terms(report: MessageReport) -> dict[str, str]:
    """What the wordings' placeholders stand for."""
    message, source, parts = report["message"], report["source"], report["parts"]
    backend = source["backend"]
    terms: dict[str, str] = {
        name: "an unknown amount" if size is None else format_size(size)
        for name, size in [*message.items(), *parts.items()]
    }
    if message["requested"] is None and report["causes"] == ["bad-size"]:
        terms["requested"] = "1 EiB or more"
    terms["device"] = "the GPU" if message["device"] is None else f"GPU {message['device']}"
    told_apart = parts["other_processes"] is not None
    terms["others"] = terms["other_processes"] if told_apart else f"up to {terms['rest']}"
    terms["monitor"] = _MONITORS.get(backend or "", "`nvidia-smi`")
    terms["or_cache"] = ""
    if message["reserved"] is None:
        terms["or_cache"] = ", PyTorch" + ("" if message["allocated"] is None else "'s cache")
    terms["outside_advice"] = (
        "On a Mac this is mostly Metal's own buffers and the graphs cached for each input shape. "
        "Call torch.mps.empty_cache() now and then, and pad inputs to a few shapes."
        if backend == "mps"
        else "Look for another library on the same device: TensorFlow and JAX take most of it "
        "when they start, and ONNX Runtime, CuPy and NCCL keep pools of their own."
    )
    variable = "PYTORCH_ALLOC_CONF" if backend == "xpu" else "PYTORCH_CUDA_ALLOC_CONF"
    terms["defragment"] = f"Run with {variable}=expandable_segments:True." + (
        " That needs PyTorch 2.1; before it, try max_split_size_mb:128."
        if source["advises_max_split_size"]
        else ""
    )
    if source["form"] == "warning":
        terms["why_unknown"] = "A warning does not say who holds the memory."
    elif message["capacity"] is None or message["allocated"] is None:
        terms["why_unknown"] = (
            "The figures that would tell are missing. Paste the whole message if there is more; "
            "PyTorch 2.3.0 itself stops at the word GPU."
        )
    else:
        terms["why_unknown"] = "Most of what is in use is not tensors, and it does not say what."
    return terms


def _notes(report: MessageReport) -> Iterator[tuple[str, str]]:
    first, *others = (_CAUSES[cause] for cause in report["causes"])
    source = report["source"]
    yield "why", first.cause
    yield "next", first.advice
    for other in others:
        yield "also", f"{other.cause} {other.advice}"
    if report["request_segment"]:
        yield "note", _SEGMENTS[report["request_segment"]]
    if source["form"] == "warning":
        yield "note", "This is only a warning: PyTorch empties its cache and tries again."
    if source["messages"] > 1:
        yield "from", f"line {source['line']:,}, of {source['messages']:,} such messages"
    elif source["line"] > 1:
        yield "from", f"line {source['line']:,}"


def show_message(console: Console, report: MessageReport) -> None:
    message, terms = report["message"], _terms(report)
    print_headline(console, _CAUSES[report["causes"][0]].headline.format_map(terms))
    rows = [
        (size, _PARTS[part].format_map(terms))
        for part, size in report["parts"].items()
        if size or (size == 0 and part == "free")
    ]
    if rows:
        verb = "allows" if report["source"]["backend"] == "mps" else "has"
        title = (
            f"{{device}} {verb} {{capacity}}" if message["capacity"] is not None else "on {device}"
        )
        if message["requested"] is not None:
            title += ", and the request was for {requested}"
        print_sizes(console, title.format_map(terms) + ":", rows, message["capacity"] or 0)
    print_notes(console, ((label, text.format_map(terms)) for label, text in _notes(report)))
