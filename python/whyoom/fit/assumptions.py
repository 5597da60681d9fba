"""What an answer takes for granted."""

from collections.abc import Iterator

from whyoom.fit.answer import Allocator, Fit, Trial
from whyoom.fit.rounding import rough, span
from whyoom.sizes import format_size

_KERNELS = {
    "dropout": "Dropout keeps one byte for each element, as on CUDA.",
    "attention": "Attention uses a fused kernel, which keeps no matrix of scores.",
    "foreach": "The optimizer updates all parameters at once, as on CUDA unless foreach=False.",
    "lstm": "cuDNN keeps about half as much for an LSTM as the CPU does, which is a rough guess.",
    "convolution": "cuDNN takes as much scratch space for a convolution as the CPU does.",
}
_WORTH_SAYING = 2**20


def _of_cpu_run(trial: Trial) -> Iterator[str]:
    yield (
        "The model, its optimizer, its batches and all that is computed from them are on the GPU, "
        "in the types that they had on the CPU."
    )
    if trial["left_on_host"] >= _WORTH_SAYING:
        yield (
            f"{format_size(trial['left_on_host'])} of tensors made before the first step stay on "
            "the host. The high figure counts them."
        )
    yield f"cuBLAS keeps {format_size(rough(trial['workspaces']))} of workspaces."
    yield from (_KERNELS[kernel] for kernel in trial["kernels"])


def _settings(allocator: Allocator) -> Iterator[str]:
    if allocator["expandable"]:
        yield "expandable_segments:True"
    for option, size in [
        ("max_split_size_mb", allocator["max_split_size"]),
        ("large_segment_size_mb", allocator["large_segment_size"]),
        ("max_non_split_rounding_mb", allocator["max_non_split_rounding"]),
    ]:
        if size:
            yield f"{option}:{size >> 20}"
    if allocator["divisions"]:
        yield "roundup_power2_divisions"


def _assumptions(fit: Fit) -> Iterator[str]:
    trial, context = fit["trial"], span(fit["context"])
    if fit["simulated"]:
        context = f"{format_size(fit['context']['likely'])} (on real GPUs, {context})"
    yield f"CUDA itself takes {context}, and nothing else is using the GPU."
    if trial["ran_on"] == "cpu":
        yield from _of_cpu_run(trial)
    elif not fit["simulated"]:
        yield "That GPU picks the same kernels and workspaces as the one that this ran on."
    if trial["other_caches"] * 100 > fit["likely"]:
        yield (
            f"The {format_size(rough(trial['other_caches']))} that other streams or CUDA graphs "
            "had cached is given back when it is needed."
        )
    yield from (f"The allocator has {setting}." for setting in _settings(fit["allocator"]))
    if trial["end"] in ("stopped", "trace-full"):
        yield "No later step, longer batch or evaluation needs more. --steps N looks further."


def list_assumptions(fit: Fit) -> list[str]:
    return list(_assumptions(fit))
