"""What to say of memory that a library keeps. This only words it: no finding depends on it."""

import re
from typing import NamedTuple

from whyoom.report.messages.phrases import Phrases, Words
from whyoom.report.model import FindingData, Library
from whyoom.sizes import format_size

# In these, nothing is kept that could be let go.
_KINDS_OF_COST = ("graph-unrolled", "step-grows", "pages-copied", "parameters-rebuilt")


class _Remedy(NamedTuple):
    """Each of the patterns has to be found, and an empty one always is."""

    advice: str
    file: str = ""  # of the library's line
    path: str = ""  # the holder's, after its root and a colon
    owner: str = ""  # the type that has the holder


# Where a library keeps memory by design, and has a way to let go of it.
_CALLS_TO_MAKE = (
    _Remedy(
        "Trainer keeps every batch's logits for `compute_metrics`. Pass "
        "`preprocess_logits_for_metrics` to keep only what the metric needs, or set "
        "`eval_accumulation_steps` to move them off the GPU as it goes.",
        file=r"/transformers/trainer\w*\.py$",
        path=r"\b(all_(preds|labels|inputs|losses)|(preds|labels|inputs|losses)_host)\b",
    ),
    _Remedy(
        "This metric keeps every prediction until it is reset. Call `metric.reset()` after each "
        "`compute()`.",
        file="/torchmetrics/",
        path=r"\[\*\]$",
    ),
    _Remedy(
        "pyplot keeps every figure until it is closed. Call `plt.close(fig)` once it is saved.",
        file="/matplotlib/",
        path=r"\bfigs\[",
    ),
    _Remedy(
        "The Accelerator remembers all that it prepared. Call `accelerator.free_memory()` "
        "before you prepare the next model.",
        file=r"/accelerate/accelerator\.py$",
        path=r"\._(models|optimizers|schedulers|dataloaders)\b",
    ),
    _Remedy(
        "The profiler keeps every event until its block ends. Give it a schedule, such as "
        "`torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1)`, or profile only a few "
        "iterations.",
        file="/torch/(autograd/)?profiler",
    ),
    _Remedy(
        "An optimizer keeps every parameter that it was ever given, with its state. Make a new "
        "optimizer for each new set of parameters.",
        file="/torch/optim/",
        path=r"\.(state|param_groups)\[",
    ),
)
# Holders of Python's and PyTorch's, which any code may fill.
_MECHANISMS = (
    _Remedy(
        "Each call adds a hook and none is removed. Keep the handle and call `handle.remove()`, "
        "or register the hook once.",
        path=r"\._(forward|backward)(_pre)?_hooks\[",
    ),
    _Remedy(
        "atexit keeps each callback, and its object, until the program ends. Call "
        "`atexit.unregister` when you are done with it, or use `weakref.finalize`.",
        path="^native:atexit",
    ),
    _Remedy(
        "`itertools.cycle` stores every batch in order to replay it. Loop over the loader again "
        "instead: `itertools.chain.from_iterable(itertools.repeat(loader))`.",
        owner="^cycle$",
    ),
    _Remedy(
        "Each call brings this cache a new key, as any new tensor or object is. Give it a small "
        "`maxsize`, or key it on plain values that repeat.",
        owner="^_lru_cache_wrapper$",
    ),
)


def _matching(remedies: tuple[_Remedy, ...], finding: FindingData) -> str | None:
    holder, library = next(iter(finding["holders"]), None), finding["library"]
    file = library["file"] if library else ""
    path = f"{holder['root']}:{holder['path']}" if holder else ""
    owner = (holder and holder["owner"]) or ""
    fitting = (r for r in remedies if all(map(re.search, r[1:], (file, path, owner))))
    return next((remedy.advice for remedy in fitting), None)


def _cache_of_heavy_keys(finding: FindingData) -> str | None:
    holder = next(iter(finding["holders"]), None)
    if not holder or holder["owner"] != "_lru_cache_wrapper" or finding["kind"] != "values-kept":
        return None
    capacity, what = holder["capacity"], "a whole model" if holder["parameters"] else "tensors"
    if capacity:
        each = (holder["tensor_bytes"] + holder["host_bytes"]) / max(holder["count"], 1)
        fact = (
            f"A cache keeps its arguments, `self` included, and here they lead to {what}. Its "
            f"limit counts entries: {capacity:,} of {format_size(each)} come to "
            f"{format_size(each * capacity)}."
        )
    elif holder["parameters"]:
        fact = "A cache keeps its arguments and results, and each entry here has a whole model."
    else:
        return None
    return (
        f"{fact} Remove the cache, key it on plain values, or call its `cache_clear()` when you "
        "are done with each."
    )


def library_remedy(phrases: Phrases) -> str | None:
    return _cache_of_heavy_keys(phrases.finding) or _matching(
        _CALLS_TO_MAKE + _MECHANISMS, phrases.finding
    )


def keeping_library(finding: FindingData) -> Library | None:
    """The library whose own line keeps the memory, if it is not a line of the user's that does."""
    library = finding["library"]
    return library if library and library["keeps"] else None


def _advice_for_a_caller(it: Phrases, name: str, advice: str) -> str:
    """`advice` is for whoever wrote the line."""
    kind, loop = it.finding["kind"], it.finding["loop"]
    is_inference = kind == "graph-unused" and not (loop and loop["runs_backward"])
    if is_inference or kind in ("graph-unrolled", "out-of-memory", "native-leak"):
        return advice
    if _matching(_CALLS_TO_MAKE, it.finding):
        return advice
    own = "look for a call that makes it let go"
    if kind.startswith("graph") and it.holders and it.first["type"] == "scalar":
        own = "give it the value without its graph, if that value comes from you"
    elif kind == "cycle-late":
        own = "call `gc.collect()` every few iterations"
    return (
        f"That line is not yours. Upgrade {name}, or report the line to its authors; until then, "
        f"{own}. The change in {name}: {advice[0].lower()}{advice[1:]}"
    )


def name_the_library(it: Phrases, words: Words) -> Words:
    library = keeping_library(it.finding)
    if not library:
        return words
    name = library["name"] or "the library"
    release = " ".join(filter(None, ["the library", library["name"], library["version"]]))
    if it.finding["kind"] == "out-of-memory":
        summary = f"{words.summary}, which {release} keeps"
    elif it.finding["kind"] in _KINDS_OF_COST:
        summary = f"inside {release}, {words.summary}"
    elif words.summary.startswith("memory grows"):
        summary = f"{release} keeps memory, which{words.summary.removeprefix('memory')}"
    else:
        summary = f"{release} keeps memory: {words.summary}"
    return Words(summary, words.reason, _advice_for_a_caller(it, name, words.advice))
