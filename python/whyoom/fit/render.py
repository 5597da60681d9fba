"""Words the answer of `whyoom fit`."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from whyoom.fit.answer import CommonGpu, Fit, Growth, Search, Tried
from whyoom.fit.common_gpus import MEASURED_ON
from whyoom.fit.headline import headline
from whyoom.fit.rounding import rough, rough_step
from whyoom.launch.run_dir import working_directory
from whyoom.libraries import within_library
from whyoom.render.layout import print_headline, print_notes, print_sizes
from whyoom.render.text import printable
from whyoom.report.messages.phrases import count
from whyoom.report.messages.simulation import describe_simulation
from whyoom.simulator.summary import Simulated
from whyoom.sizes import format_size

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


def describe_attempt(number: int, tried: Tried, error: str | None) -> str:
    """A line of progress."""
    if tried["fits"] is None:
        result = f"fails: {printable(error or '')}"
    elif tried["needs"] is None:
        result = "runs out of memory"
    else:
        verdict = "fits" if tried["fits"] else "does not fit"
        result = f"{verdict}, and needs" if tried["confirmed"] else "needs"
        result += f" {format_size(tried['needs'])}"
    return f"run {number}: n = {tried['n']} {result}"


def _measured(fit: Fit) -> str:
    trial = fit["trial"]
    steps = count(trial["steps"], "step")
    where = "a simulated GPU" if fit["simulated"] else "a GPU"
    where = "the CPU" if trial["ran_on"] == "cpu" else where
    text = {
        "stopped": f"{steps} on {where}; then the program was stopped.",
        "trace-full": f"{steps} on {where}; then the trace was full, and the program was stopped.",
        "ended": f"The whole program, on {where}.",
        "failed": f"{steps} on {where}; then the program failed, so it may need much more.",
        "out-of-memory": f"{steps} on {where}; then it ran out of memory.",
    }[trial["end"]]
    if trial["trains"]:
        text += " A step is one backward()."
    elif trial["end"] not in ("failed", "out-of-memory"):
        text += " No backward() ran: training would need more."
    if fit["simulated"] and fit["simulated"]["one_rank"]:
        text += f" Rank 0 stood for all {fit['simulated']['count']}."
    elif trial["rank"] is not None:
        text += f" The figures are for rank {trial['rank']}, which needs most."
    if trial["errors"] and trial["end"] != "out-of-memory":
        text += (
            f" The program caught {count(trial['errors'], 'out-of-memory error')} and "
            "went on, so it may have done less than you asked."
        )
    return text


def _growth(growth: Growth, on_cpu: bool) -> str:
    text = f"{format_size(rough(growth['bytes_per_step']))} a step."
    if growth["earliest"]:
        earliest = rough_step(growth["earliest"])
        latest = rough_step(growth["latest"]) if growth["latest"] else "never"
        when = (
            f"at step {latest}" if earliest == latest else f"between step {earliest} and {latest}"
        )
        text += f" At that rate the GPU is full {when}."
    if on_cpu:
        text += " If the program moves it off with .cpu(), it does not count."
    return f"{text} `whyoom run` says what holds it."


def _next(fit: Fit, search: Search) -> str:
    if search["end"] == "failure":
        return (
            f"With {search['next']} the program fails, though not of GPU memory: {search['error']}"
        )
    text = f"With {search['next']} it " + (
        "runs out of memory." if fit["simulated"] else "needs too much."
    )
    if search["next"] != search["n"] + 1:
        text += " The program fails with the numbers in between."
    if not fit["sure"]:
        text += f" {search['n']} is close to the limit, so leave some room on a real GPU."
    return text


def _cite(file: str, line: int) -> str:
    path, here = Path(within_library(file) or file), working_directory()
    return f"{path.relative_to(here) if here and path.is_relative_to(here) else path}:{line}"


def _doubts(simulated: Simulated) -> Iterator[str]:
    sentences = describe_simulation(simulated, _cite)
    next(sentences)  # that the GPU was simulated, which has been said
    return sentences


def _labelled(label: str, texts: list[str]) -> Iterator[tuple[str, str]]:
    return (("" if i else label, text) for i, text in enumerate(texts))


def _notes(fit: Fit, can_simulate: bool) -> Iterator[tuple[str, str]]:
    simulated, on_cpu = fit["simulated"], fit["trial"]["ran_on"] == "cpu"
    if fit["search"] and fit["search"]["next"]:
        yield "next", _next(fit, fit["search"])
    if fit["growth"]:
        yield "growth", _growth(fit["growth"], on_cpu)
    if fit["host"]:
        each = " for each rank" if fit["trial"]["rank"] is not None else ""
        yield "host", f"About {format_size(rough(fit['host']))} of RAM{each}, besides CUDA's own."
    yield "measured", _measured(fit)
    if simulated:
        yield from _labelled("inexact", list(_doubts(simulated)))
    if simulated and fit["gpus"]:
        yield (
            "chips",
            (
                f"This was measured with an {MEASURED_ON}'s chip. Others take other workspaces and "
                "kernels, so confirm your choice with --gpu NAME."
            ),
        )
    yield from _labelled("assumed", fit["assumptions"])
    if on_cpu and can_simulate:
        yield "estimate", "The program never used the GPU. If it does, the figure is exact."
    elif on_cpu:
        yield (
            "estimate",
            (
                "For an exact figure, install PyTorch's CUDA build (`pip install torch` on Linux). "
                "It needs no GPU."
            ),
        )


def _verdict_on(gpu: CommonGpu) -> str:
    if not gpu["fits"]:
        return f"{gpu['gpu']}: {'does not fit' if gpu['sure'] else 'probably does not fit'}"
    spare = format_size(rough(gpu["capacity"] - gpu["needs"]))
    return f"{gpu['gpu']}: {'fits' if gpu['sure'] else 'probably fits'}, with {spare} to spare"


def _show_parts(console: Console, fit: Fit) -> None:
    rows = [(size, _PARTS[part]) for part, size in fit["parts"].items()]
    title = f"{format_size(fit['likely'])} at the peak:"
    if fit["trial"]["end"] == "out-of-memory":
        title = "until then, at the peak:"
    else:
        rows.append((fit["reserved"] - fit["allocated"]["likely"], "gaps in PyTorch's allocator"))
    rows.append((fit["context"]["likely"], "CUDA itself"))
    rows = [(size, name) for size, name in rows if size * 200 >= fit["likely"]]
    if not fit["simulated"]:
        rows = [(rough(size), name) for size, name in rows]
        title = f"most likely about {format_size(rough(fit['likely']))} at the peak:"
    print_sizes(console, title, sorted(rows, reverse=True), fit["likely"])


def show_fit(console: Console, fit: Fit, can_simulate: bool) -> None:
    console.print()
    print_headline(console, headline(fit))
    if fit["gpus"] and fit["fits"]:
        rows = [(gpu["capacity"], _verdict_on(gpu)) for gpu in fit["gpus"]]
        print_sizes(console, "common GPUs, by their usable memory:", rows, 0)
    _show_parts(console, fit)
    print_notes(console, _notes(fit, can_simulate))
