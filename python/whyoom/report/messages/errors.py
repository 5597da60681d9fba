"""What an out-of-memory error says, by its cause."""

from whyoom.report.messages.phrases import Phrases, Words
from whyoom.report.model import present
from whyoom.sizes import format_size


def _situation(it: Phrases) -> str:
    error = it.finding["error"]
    bound = error["limit"] or error["capacity"]
    of_bound = (
        f" of {'the limit of ' if error['limit'] else ''}{format_size(bound)}" if bound else ""
    )
    ended = it.report["end"]["how"] == "out-of-memory"
    times = f" {error['count']:,} times" if error["count"] > 1 else ""
    return (
        f"out of memory on {it.finding['memory']}{times}{'' if ended else ', and caught'}: "
        f"{format_size(error['requested'])} more was needed, with "
        f"{format_size(error['allocated'])}{of_bound} in use"
    )


def describe_error(it: Phrases) -> Words:
    error = it.finding["error"]
    situation, requested = _situation(it), format_size(error["requested"])
    match error["cause"]:
        case "growth":
            return Words(
                f"{situation}. The cause is growth, of {it.rate} on every iteration of {it.loop}",
                f"makes {it.name} keep more on every iteration"
                if it.holders
                else "needs more on every iteration",
                "Stop that growth. A smaller batch would only put the error off.",
            )
        case "absurd-request":
            return Words(
                f"{situation}. That one request could never fit",
                f"asks for {requested} at once",
                "Check the shapes on this line. Broadcasting `(n, 1)` against `(n,)`, or comparing "
                "all pairs, squares a size. If the size is meant, work in chunks.",
            )
        case "other-process":
            own = error["process_bytes"] or present(error["reserved"])
            others = format_size(present(error["capacity"]) - (error["free"] or 0) - own)
            return Words(
                f"{situation}. Other processes hold {others} of the GPU",
                "is only where the memory ran out",
                "See which with `nvidia-smi`. Stop them, or choose another GPU with "
                "`CUDA_VISIBLE_DEVICES`.",
            )
        case "fragmentation":
            unused = format_size(present(error["reserved"]) - error["allocated"])
            return Words(
                f"{situation}. {unused} is reserved and unused, but in pieces that are too small",
                f"needs {requested} in one piece",
                "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.",
            )
        case _:
            return Words(
                f"{situation}. Nothing leaks: one iteration needs more than there is",
                "is where the memory ran out",
                "Lower the peak. The remedies below are ranked by what each would save.",
            )
