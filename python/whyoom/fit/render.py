"""Words the answer of `whyoom fit`."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console

from whyoom.render.layout import print_headline, print_notes, print_sizes
from whyoom.sizes import format_size

Fit = dict[str, Any]

_PARTS = {
    "parameters": "parameters",
    "gradients": "gradients",
    "optimizer": "optimizer state",
    "activations": "activations",
    "inputs": "inputs",
    "temporaries": "temporaries",
    "buckets": "DistributedDataParallel's buckets",
    "other": "workspaces, buffers and other tensors",
}
_KERNELS = {
    "dropout": "Dropout keeps one byte for each element, as on CUDA.",
    "attention": "Attention uses a fused kernel, which keeps no matrix of scores.",
    "foreach": "The optimizer updates all parameters at once, as on CUDA unless foreach=False.",
    "lstm": "cuDNN keeps about half as much for an LSTM as the CPU does, which is a rough guess.",
    "convolution": "cuDNN takes as much scratch space for a convolution as the CPU does.",
}
_WORTH_SAYING = 2**20


def _two_figures(number: float, rounding: Callable[[float], int] = round) -> float:
    unit = 10.0 ** (math.floor(math.log10(number)) - 1) if number > 0 else 1
    return rounding(number / unit) * unit


def _rough(size: int, rounding: Callable[[float], int] = round) -> int:
    """Two significant figures in the unit that the size will be shown in."""
    unit = 1024 ** max((int(size * 1.025).bit_length() - 1) // 10, 0)
    return int(_two_figures(size / unit, rounding) * unit)


def _span(sizes: dict[str, int]) -> str:
    low, high = _rough(sizes["low"], math.floor), _rough(sizes["high"], math.ceil)
    return f"{format_size(low)} to {format_size(high)}"


def _step(step: int) -> str:
    return f"{_two_figures(step):,.0f}"


def _headline(fit: Fit) -> str:
    capacity = format_size(fit["capacity"])
    gpu = f"on the {fit['card']} ({capacity} usable)" if fit["card"] else f"in {capacity}"
    if fit["trial"]["end"] == "failed":
        return f"it does not fit {gpu}: it had needed {_span(fit)} when it failed"
    step = fit["growth"] and fit["growth"]["fills_at_step"]
    if step and step > 1 and not fit["fits"]:
        return (
            f"it fits {gpu} only at first: memory grows, and runs out at about step {_step(step)}"
        )
    verdicts = {
        (True, True): "fits",
        (True, False): "probably fits",
        (False, False): "probably does not fit",
        (False, True): "does not fit",
    }
    return f"it {verdicts[fit['fits'], fit['sure']]} {gpu}: it needs {_span(fit)}"


def _assumptions(fit: Fit) -> Iterator[str]:
    trial, allocator = fit["trial"], fit["allocator"]
    yield f"CUDA itself takes {_span(fit['context'])}, and nothing else is using the GPU."
    if trial["ran_on"] == "cpu":
        yield (
            "The model, its optimizer, its batches and all that is computed from them are on the "
            "card, in the types that they had on the CPU."
        )
        if trial["left_on_host"] >= _WORTH_SAYING:
            yield (
                f"{format_size(trial['left_on_host'])} of tensors made before the first step stay "
                "on the host. The high figure counts them."
            )
        yield f"cuBLAS keeps {format_size(_rough(trial['workspaces']))} of workspaces."
        yield from (_KERNELS[kernel] for kernel in trial["kernels"])
    else:
        yield "That GPU picks the same kernels and workspaces as the one that this ran on."
    if allocator["expandable"]:
        yield "The allocator has expandable_segments:True."
    if allocator["max_split_size"]:
        yield f"The allocator has max_split_size_mb:{allocator['max_split_size'] >> 20}."
    if trial["end"] != "ended":
        yield "No later step, longer batch or evaluation needs more. --steps N looks further."


def list_assumptions(fit: Fit) -> list[str]:
    return list(_assumptions(fit))


def _measured(trial: dict[str, Any]) -> str:
    steps = f"{trial['steps']:,} {'step' if trial['steps'] == 1 else 'steps'}"
    where = "the CPU" if trial["ran_on"] == "cpu" else "a GPU"
    text = {
        "stopped": f"{steps} on {where}; then the program was stopped.",
        "trace-full": f"{steps} on {where}; then the trace was full, and the program was stopped.",
        "ended": f"The whole program, on {where}.",
        "failed": f"{steps} on {where}; then the program failed, so it may need much more.",
    }[trial["end"]]
    if trial["trains"]:
        text += " A step is one backward()."
    else:
        text += " No backward() ran: training would need more."
    if trial["rank"] is not None:
        text += f" The figures are for rank {trial['rank']}, which needs most."
    return text


def _growth(fit: Fit) -> str:
    growth, on_cpu = fit["growth"], fit["trial"]["ran_on"] == "cpu"
    text = f"{format_size(_rough(growth['bytes_per_step']))} a step."
    if growth["fills_at_step"]:
        latest = _step(growth["latest"]) if growth["latest"] else "never"
        text += (
            f" At that rate the GPU is full between step {_step(growth['earliest'])} and {latest}."
        )
    if on_cpu:
        text += " If the program moves it off with .cpu(), it does not count."
    return f"{text} `whyoom run` says what holds it."


def show_fit(console: Console, fit: Fit) -> None:
    console.print()
    print_headline(console, _headline(fit))
    rows = [(size, _PARTS[part]) for part, size in fit["parts"].items()]
    rows.append((fit["reserved"] - fit["allocated"]["likely"], "gaps in PyTorch's allocator"))
    rows.append((fit["context"]["likely"], "CUDA itself"))
    shown = [(_rough(size), name) for size, name in rows if size * 200 >= fit["likely"]]
    title = f"most likely about {format_size(_rough(fit['likely']))} at the peak:"
    print_sizes(console, title, sorted(shown, reverse=True), fit["likely"])
    notes = [("growth", _growth(fit))] if fit["growth"] else []
    notes.append(("measured", _measured(fit["trial"])))
    notes += [("" if i else "assumed", text) for i, text in enumerate(fit["assumptions"])]
    print_notes(console, notes)
