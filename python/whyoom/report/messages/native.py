"""What is said of memory that PyTorch's C++, oneDNN or malloc keeps."""

from whyoom.report.messages.phrases import Phrases, Words, count
from whyoom.report.model import present
from whyoom.sizes import format_size
from whyoom.thresholds import KERNEL_CACHE_ENTRIES, MMAP_THRESHOLD

# The paths that the probe gives to PyTorch's own stores.
AUTOCAST = "autocast's cache"
COLLECTIVES = "the list of unwaited collectives"
TORCHSCRIPT = "TorchScript's compilation unit"


def saves_itself(it: Phrases) -> Words:
    return Words(
        it.growth,
        "works on a tensor that autograd saves and that is then changed in place, so it owns its "
        "own graph. Not even gc.collect() can free that",
        "Make a new tensor instead of updating it in place: `x = x + y`, and not `x += y`. If no "
        "`backward()` follows, running it under `torch.no_grad()` ends the leak too.",
    )


def autocast_cache(it: Phrases) -> Words:
    return Words(
        it.growth,
        "runs inside an autocast block, which keeps every leaf tensor that it casts, with the "
        "cast and the gradient, until the outermost block ends",
        "Enter `torch.autocast` inside the loop, around each forward pass, or give it "
        "`cache_enabled=False`.",
    )


def collectives_unwaited(it: Phrases) -> Words:
    return Words(
        it.growth,
        "starts a collective whose result is never used. PyTorch keeps each result until it is "
        f"waited for, and {it.first['count']:,} were not",
        "Wait for every result, with `wait_tensor()` or its `.wait()`, or start the collective "
        "only in the iterations that read it.",
    )


def scripts_kept(it: Phrases) -> Words:
    traces = it.finding["evidence"] == "watched"
    return Words(
        it.growth,
        ("traces or scripts anew" if traces else "makes a part of a traced or scripted function")
        + ". TorchScript keeps every graph until the program ends, with the tensors that it used",
        "Trace or script once, before the loop, and pass what changes as arguments. Or call the "
        "plain function, without `torch.jit`.",
    )


def advice_for_store(it: Phrases) -> str | None:
    """For an out-of-memory error, which takes the place of the growth that led to it."""
    if it.holders and it.first["saves_itself"]:
        return saves_itself(it).advice
    stores = {
        AUTOCAST: autocast_cache,
        COLLECTIVES: collectives_unwaited,
        TORCHSCRIPT: scripts_kept,
    }
    describe = stores.get(it.first["path"] or "") if it.holders else None
    return describe(it).advice if describe else None


def kernel_cache(it: Phrases) -> Words:
    resident = present(it.finding["resident"])
    return Words(
        f"resident memory grew by {format_size(resident['growth'])} in "
        f"{count(resident['iteration'], 'iteration')} of {it.loop}, as oneDNN compiled "
        f"{count(resident['kernels'], 'kernel')}",
        "meets new shapes all the time, and oneDNN's primitive cache keeps a kernel for each. "
        "The cache has a limit, but its entries also pin malloc's free memory",
        "Pad the inputs to a few sizes, which is faster too. Or set "
        f"`ONEDNN_PRIMITIVE_CACHE_CAPACITY={KERNEL_CACHE_ENTRIES}` and "
        f"`LRU_CACHE_CAPACITY={KERNEL_CACHE_ENTRIES}`.",
    )


def malloc_fragments(it: Phrases) -> Words:
    resident = present(it.finding["resident"])
    setting = (
        f"Set `MALLOC_MMAP_THRESHOLD_={MMAP_THRESHOLD}`, so that large blocks go back to the "
        "system when they are freed. That costs some speed."
    )
    gaps = "gaps that malloc can neither use again nor give back"
    summary = (
        f"resident memory grows by {it.rate} on every iteration of {it.loop}, through "
        f"fragmentation: {format_size(resident['idle'])} is free, but stuck"
    )
    if not it.holders:
        return Words(
            summary,
            f"frees large blocks between small ones that stay, which leaves {gaps}",
            f"{setting} With many threads, `MALLOC_ARENA_MAX=2` helps too.",
        )
    return Words(
        summary,
        f"keeps small results in {it.name}. They lie between large temporaries, and leave {gaps}",
        f"{setting} Or write the results into one tensor that is made before the loop.",
    )
