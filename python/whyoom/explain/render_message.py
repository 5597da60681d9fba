"""Words the report on an out-of-memory message."""

from collections.abc import Iterator

from rich.console import Console

from whyoom.explain.causes import CAUSES
from whyoom.explain.model import Cause, Detail, MessageReport, Part
from whyoom.render.layout import print_headline, print_notes, print_sizes
from whyoom.sizes import format_size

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


_KILLERS = {
    "a container": "was killed at its container's limit",
    "the notebook": "the notebook's session was ended",
}
_MORE_RAM = {
    "Slurm": "Ask Slurm for more with --mem; `sacct -j JOB -o MaxRSS,ReqMem` shows what was used.",
    "a container": "Raise the limit: resources.limits.memory in Kubernetes, --memory in Docker.",
    "Ray": "Run fewer of Ray's tasks or actors on each node, or use nodes with more RAM.",
}
_RAM_FIGURES: dict[Detail, str] = {
    "limit": "It was allowed {}. ",
    "resident": "The process that was killed had {} to itself. ",
}
_WATERMARK = (
    "The allowance is set by PYTORCH_MPS_HIGH_WATERMARK_RATIO. Setting that to 0.0 removes it, but "
    "the GPU shares the Mac's RAM, so the Mac then swaps and may freeze. Try needing less first."
)
# How a failure is named when it is not the one that is explained.
_OTHERS: dict[Cause, str] = {
    "oom-killer": "a kill for lack of host RAM",
    "killed": "a process that was killed",
    "time-limit": "the scheduler's time limit",
    "shared-memory": "a full /dev/shm",
    "mappings": "a refused mapping of shared memory",
    "open-files": "too many open files",
    "host": "a refused request for RAM",
    "pinned-memory": "a refused request for pinned RAM",
    "kv-cache": "too small a KV cache",
    "kernel-resources": "a Triton kernel that is too large",
    "device-assertion": "a failed assertion on the GPU",
    "illegal-access": "an illegal memory access on the GPU",
}
_OTHER_ON_GPU = "a failed allocation on the GPU"


def _device(report: MessageReport) -> str:
    number = report["message"]["device"]
    if report["source"]["backend"] == "xpu":
        return "the Intel GPU (XPU)" if number is None else f"XPU {number}"
    return "the GPU" if number is None else f"GPU {number}"


def _host_terms(report: MessageReport) -> dict[str, str]:
    reporter, details = report["source"]["reporter"] or "", report["details"]
    figures = [
        sentence.format(format_size(details[name]))
        for name, sentence in _RAM_FIGURES.items()
        if name in details
    ]
    return {
        "victim": reporter or "a process",
        "killer": _KILLERS.get(reporter, f"{reporter} killed it"),
        "ram_figures": "".join(figures),
        "when_ram": "A kill at start-up suggests that each rank loads the whole model or data set; "
        "a later one suggests a leak.",
        "more_ram": _MORE_RAM.get(reporter, "Give the job more RAM, or run less beside it."),
    }


def _cache_terms(report: MessageReport) -> dict[str, str]:
    details, figures = report["details"], ""
    if {"needed", "available"} <= details.keys():
        request = f"{details['length']:,} tokens need" if "length" in details else "That needs"
        needed, available = format_size(details["needed"]), format_size(details["available"])
        figures = f" {request} {needed}, and {available} is left."
    length = f" to {details['fitting_length']} or less" if details.get("fitting_length") else ""
    advice = (
        f"Lower max_model_len (--max-model-len){length}, or raise gpu_memory_utilization if the "
        "GPU is vLLM's alone."
    )
    if report["source"]["reporter"] == "SGLang":
        advice = "Raise --mem-fraction-static, and check that no other process is on the GPU."
    return {"cache_figures": figures, "more_cache": advice}


def _library_terms(report: MessageReport) -> dict[str, str]:
    source, requested = report["source"], report["message"]["requested"]
    reporter, size = source["reporter"], format_size(requested or 0)
    debugging = "NCCL_DEBUG=WARN" if reporter == "NCCL" else "CUDA_LAUNCH_BLOCKING=1"
    return {
        "reporter": reporter or "a library",
        "asked": f"{size} of " if requested else "",
        "asked_or_more": f"{size} of " if requested else "a request for ",
        "of_size": f" of {size}" if requested else "",
        "outsider": f"{reporter} asked the driver for memory of its own. " if reporter else "",
        "debugging": "the CPU as the device" if source["backend"] == "xpu" else debugging,
        "old_wording": " PyTorch before 1.0 words every out-of-memory error this way."
        * (not reporter and source["backend"] == "cuda"),
        "if_not_full": " If it is not full, run with CUDA_LAUNCH_BLOCKING=1: an earlier bad index "
        "fails like this too." * bool(reporter and source["backend"] == "cuda"),
    }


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
    terms["device"] = _device(report)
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
    return terms | _host_terms(report) | _cache_terms(report) | _library_terms(report)


def _notes(report: MessageReport) -> Iterator[tuple[str, str]]:
    first, *others = (CAUSES[cause] for cause in report["causes"])
    source = report["source"]
    yield "why", first.cause
    yield "next", first.advice
    for other in others:
        yield "also", f"{other.cause} {other.advice}"
    if report["request_segment"]:
        yield "note", _SEGMENTS[report["request_segment"]]
    if source["backend"] == "mps" and source["form"] == "allocator":
        yield "note", _WATERMARK
    if report["others"]:
        listed = (
            f"{_OTHERS.get(other['cause'], _OTHER_ON_GPU)} (line {other['line']:,})"
            for other in report["others"]
        )
        yield "note", f"The log also has {', '.join(listed)}."
    if source["form"] == "warning":
        yield "note", "This is only a warning: PyTorch empties its cache and tries again."
    if source["messages"] > 1:
        yield "from", f"line {source['line']:,}, of {source['messages']:,} such messages"
    elif source["line"] > 1:
        yield "from", f"line {source['line']:,}"


def show_message(console: Console, report: MessageReport) -> None:
    message, terms = report["message"], _terms(report)
    print_headline(console, CAUSES[report["causes"][0]].headline.format_map(terms))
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
