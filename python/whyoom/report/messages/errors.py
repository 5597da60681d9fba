"""What an out-of-memory error says, by its cause."""

from whyoom.report.messages.native import advice_for_store
from whyoom.report.messages.phrases import Phrases, Words
from whyoom.report.messages.postmortem import MOST_LISTED_WASTE, explain_waste, fix_command
from whyoom.report.model import OtherProcess, OutOfMemory, present
from whyoom.sizes import format_size

_MOST_NAMED = 3
_BYSTANDER = "is only where the memory ran out"
_CHECK_SHAPES = (
    "Check the shapes on this line. Broadcasting `(n, 1)` against `(n,)`, or comparing all pairs, "
    "squares a size. If the size is meant, work in chunks."
)


def _in_use(error: OutOfMemory) -> str:
    bounds = [
        (error["allowed"], "the cap of "),
        (error["limit"], "the limit of "),
        (error["capacity"], ""),
    ]
    of_bound = next((f" of {name}{format_size(size)}" for size, name in bounds if size), "")
    return f"{format_size(error['allocated'])}{of_bound} in use"


def _shortage(error: OutOfMemory) -> str:
    if not error["outside_allocator"]:
        shortfall = error["shortfall"]
        short = f", {format_size(shortfall)} short" if shortfall else ""
        return (
            f"a request for {format_size(error['requested'])} failed with {_in_use(error)}{short}"
        )
    if not error["capacity"]:
        return "CUDA itself found no room"
    free, capacity = format_size(error["free"] or 0), format_size(error["capacity"])
    return f"CUDA itself found no room, with {free} of {capacity} free"


def _situation(it: Phrases) -> str:
    error = it.finding["error"]
    ended = it.report["end"]["how"] == "out-of-memory"
    times = f" {error['count']:,} times" if error["count"] > 1 else ""
    return (
        f"out of memory on {it.finding['memory']}{times}{'' if ended else ', and caught'}: "
        f"{_shortage(error)}"
    )


def _process(other: OtherProcess) -> str:
    command = f" (`{other['command']}`)" if other["command"] else ""
    size = f" has {format_size(other['bytes'])}" if other["bytes"] else ""
    return f"pid {other['pid']}{command}{size}"


def _other_processes(situation: str, error: OutOfMemory) -> Words:
    own = error["process_bytes"] or present(error["reserved"])
    others = format_size(present(error["capacity"]) - (error["free"] or 0) - own)
    named = ", ".join(map(_process, error["other_processes"][:_MOST_NAMED]))
    return Words(
        f"{situation}. Other processes hold {others} of the GPU{named and ': '}{named}",
        _BYSTANDER,
        f"{'' if named else 'See which with `nvidia-smi`. '}Stop them, or choose another GPU with "
        "`CUDA_VISIBLE_DEVICES`.",
    )


def _fragmentation(situation: str, error: OutOfMemory) -> Words:
    unused = format_size(present(error["reserved"]) - error["allocated"] - error["private_pools"])
    return Words(
        f"{situation}. {unused} is reserved and unused, but in pieces that are too small",
        f"needs {format_size(error['requested'])} in one piece",
        "Expandable segments are on already, but each live tensor keeps the whole of the pages "
        "that it touches. Make the tensors that last before those that do not, or lower the peak."
        if error["expandable_segments"]
        else "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.",
    )


def _has_unusual_input(error: OutOfMemory) -> bool:
    return bool(error["step"] and error["step"]["earlier_input"])


def _may_be_mistake(error: OutOfMemory) -> bool:
    """A layer's output is as large as it is meant to be, unless a size occurs in it twice."""
    step = error["step"]
    if not step or step["phase"] == "other" or not step["request"]:
        return True
    sizes = [size for size in step["request"]["sizes"] if size > 1]
    return len(set(sizes)) < len(sizes)


def _advice_to_fit(it: Phrases, usual: str = "") -> str:
    error = it.finding["error"]
    unusual = "Take such an input in parts, or truncate or skip it."
    advice = [
        unusual if _has_unusual_input(error) else usual,
        *(explain_waste(waste, it.report)[1] for waste in error["waste"][:MOST_LISTED_WASTE]),
        f"`{fix_command(it.report)}` looks for the cheapest change that fits, and proves it.",
    ]
    return " ".join(filter(None, dict.fromkeys(advice)))


def _step_too_large(situation: str, it: Phrases) -> Words:
    error = it.finding["error"]
    needed = format_size(error["allocated"] + error["requested"])
    step = "an input larger than any before" if _has_unusual_input(error) else "one step"
    return Words(
        f"{situation}. Nothing leaks: {step} needs at least {needed}",
        "is where the memory ran out",
        _advice_to_fit(it),
    )


def describe_error(it: Phrases) -> Words:
    error = it.finding["error"]
    situation, requested = _situation(it), format_size(error["requested"])
    match error["cause"]:
        case "growth":
            return Words(
                f"{situation}. The cause is growth, of {it.rate} on every {it.iteration}",
                f"makes {it.name} keep more on every iteration"
                if it.holders
                else "needs more on every iteration",
                f"{advice_for_store(it) or 'Stop that growth.'} "
                "A smaller batch would only put the error off.",
            )
        case "absurd-request":
            return Words(
                f"{situation}. That one request could never fit",
                f"asks for {requested} at once",
                _advice_to_fit(it, _CHECK_SHAPES if _may_be_mistake(error) else ""),
            )
        case "other-process":
            return _other_processes(situation, error)
        case "fragmentation":
            return _fragmentation(situation, error)
        case "private-pools":
            return Words(
                f"{situation}. {format_size(error['private_pools'])} more is unused, but lies in "
                "a private pool, such as a CUDA graph's, which no other tensor may use",
                _BYSTANDER,
                "A CUDA graph keeps all that its capture needed. Delete those that are no longer "
                "replayed, let graphs share one pool with `pool=`, or capture fewer shapes. "
                "`torch.compile` makes graphs in its `reduce-overhead` and `max-autotune` modes.",
            )
        case "fraction":
            return Words(
                f"{situation}. That cap is the program's own, and the GPU had room",
                "is where the cap was met",
                "Raise or remove `torch.cuda.set_per_process_memory_fraction()`, or the allocator "
                "setting `per_process_memory_fraction`. A framework may have set it for you. If "
                "the cap has to stay, lower the peak.",
            )
        case "model-too-large":
            return Words(
                f"{situation}. The model's weights alone do not fit",
                "puts the weights there",
                "No batch size helps. Load the model in `bfloat16` or quantized, split it across "
                "GPUs with FSDP or `device_map`, or take a smaller one.",
            )
        case "outside-allocator":
            return Words(
                f"{situation}. That was outside PyTorch's allocator, which had "
                f"{format_size(error['reserved'] or 0)} reserved",
                "needed memory that is not a tensor's on the GPU",
                "CUDA's context, kernels and library handles need room that PyTorch's cache does "
                "not give up: call `torch.cuda.empty_cache()` first, or lower the peak. If the GPU "
                "had room, it was probably pinned host memory that ran out: pin less.",
            )
        case _:
            return _step_too_large(situation, it)
