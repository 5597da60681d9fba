"""Work that waits: in a queue, or as threads and tasks that have not ended."""

from whyoom.report.messages.phrases import Phrases, Words, count
from whyoom.report.model import present


def _reason(it: Phrases, noun: str) -> str:
    waiting = present(it.finding["waiting"])
    crowd = count(waiting["count"], noun)
    if waiting["at"] == it.finding["blame"]:
        return f"is where {noun}s pile up: {crowd} were waiting here, each with its variables"
    return (
        f"adds {noun}s faster than they end: {crowd} were waiting at {it.cite(waiting['at'])}, "
        "each with its variables"
    )


def threads_pile_up(it: Phrases) -> Words:
    return Words(
        it.growth,
        _reason(it, "thread"),
        "Make each thread end: tell it to stop, wake it if it waits on a queue or a lock, and "
        "`join()` it, best in a `finally`. Or start one thread and reuse it. Dropping a thread "
        "does not end it, even with `daemon=True`.",
    )


def tasks_pile_up(it: Phrases) -> Words:
    return Words(
        it.growth,
        _reason(it, "task"),
        "Bound the number of tasks: take a semaphore before you start one or make its tensors. "
        "If they wait for something that never comes, give them a timeout, or cancel them.",
    )


def backlog(it: Phrases) -> Words:
    owner, path = it.first["owner"] or "", it.first["path"] or ""
    if owner.endswith(("Executor", "Pool")) or "_work_queue" in path or "_taskqueue" in path:
        advice = (
            "Bound the backlog: a pool's queue has no limit, whatever its number of workers. Take "
            "a semaphore before you hand it work, and release it when that is done."
        )
    elif owner == "Queue":
        advice = (
            "Bound the queue with `maxsize`, so that `put` waits for the consumer, and check that "
            "the consumer is still running and takes all that is put."
        )
    else:
        advice = (
            "Bound the backlog: make the producer wait while it is full, as "
            "`queue.Queue(maxsize=...)` does, or take out as much as is put in."
        )
    return Words(it.growth, f"adds to {it.name} faster than it is emptied", advice)
