"""Picks, of all that a log says about memory, the failure that explains the job's end."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, get_args

from whyoom import _allocator
from whyoom.explain.messages import Message, find_messages
from whyoom.explain.model import (
    Backend,
    Cause,
    Detail,
    Figure,
    MessageReport,
    OtherFailure,
    Part,
    Verdict,
)
from whyoom.explain.phrases import Phrase, find_phrases
from whyoom.explain.wordings import Role
from whyoom.thresholds import MESSAGE_GAP_CHARACTERS, ONE_FAILURE_CHARACTERS

BLOCK_SIZE = 2**13
_LONGEST_LINE = 2**18  # a longer one is read as if it were wrapped

# How much a sign tells, on the scale of ten times Message.rank(). One failure leaves a trail: the
# rank that ran out, then its launcher's report, then the ranks that waited for it.
_WEIGHTS: dict[Cause, int] = {
    "rank-lost": -20,
    "process-died": -10,
    "unfamiliar": -5,
    "killed": 15,
    "time-limit": 16,
    "bus-error": 17,
    "library-failed": 18,
    "nccl": 25,
    "pinned-memory": 25,
    "open-files": 25,
    "kernel-resources": 25,
    "host": 35,
    "server-warm-up": 45,
}
_WHOLE_ERROR = 40
_LEAST_CAUSE = _WEIGHTS["killed"]  # any less may be a mere echo of a failure long before
# After one of these, every call of CUDA fails, with an error of its own.
_POISONS: set[Cause] = {"device-assertion", "illegal-access"}
# What goes without saying beside a failure that tells more.
_ECHOES: set[Cause] = {"rank-lost", "process-died", "library-failed", "bus-error"}
_MORE_EXACT = {"Slurm", "a container", "a DataLoader worker"}


@dataclass
class _Sign:
    """The latest mention of a cause, with the figures of those just before it."""

    cause: Cause
    line: int
    end: int
    reporter: str | None = None
    backend: Backend | None = None
    figures: dict[str, int] = field(default_factory=dict)

    def add(self, phrase: Phrase) -> None:
        wording, self.end = phrase.wording, phrase.end
        if self.reporter not in _MORE_EXACT or wording.reporter == "Slurm":
            self.reporter = wording.reporter or self.reporter
        self.backend = wording.backend or self.backend
        self.figures |= {
            name: value
            for name, value in zip(wording.figures, phrase.values, strict=True)
            if name and value < 2**60
        }


_Failure = Message | _Sign


def _blocks(start: bytes, stream: BinaryIO) -> Iterator[bytes]:
    # A short read is the end. To read on would ask a terminal for a second Ctrl-D.
    while len(block := stream.read(BLOCK_SIZE)) == BLOCK_SIZE:
        rest = stream.readline(_LONGEST_LINE)
        yield start + block + rest
        if not rest:
            return
        start = b""
    yield start + block


def _without_signs(phrases: Iterable[Phrase], signs: dict[Cause, _Sign]) -> Iterator[Phrase]:
    for phrase in phrases:
        cause = phrase.wording.cause
        if phrase.wording.role is not Role.SIGN or not cause:
            yield phrase
            continue
        if cause not in signs or phrase.start - signs[cause].end > _reach(cause):
            signs[cause] = _Sign(cause, phrase.line, phrase.end)
        signs[cause].add(phrase)


def _reach(cause: Cause) -> int:
    """The kernel lists every process between its first words and its last."""
    return ONE_FAILURE_CHARACTERS if cause == "oom-killer" else MESSAGE_GAP_CHARACTERS


def _weight(failure: _Failure) -> int:
    if isinstance(failure, Message):
        return 10 * failure.rank()
    return _WEIGHTS.get(failure.cause, _WHOLE_ERROR)


def _choose(failures: list[_Failure]) -> _Failure:
    """The last of those that say most near the end: an earlier error may have been caught."""
    causes = [failure for failure in failures if _weight(failure) >= _LEAST_CAUSE] or failures
    end = max(failure.end for failure in causes)
    near = [failure for failure in causes if end - failure.end <= ONE_FAILURE_CHARACTERS]
    best = max(near, key=lambda failure: (_weight(failure), failure.end))
    poisons = [one for one in near if isinstance(one, _Sign) and one.cause in _POISONS]
    # An assertion's own lines may be printed after the error that it caused.
    return min(poisons, key=lambda sign: sign.cause != "device-assertion", default=best)


def _verdict(failure: _Failure) -> Verdict:
    if isinstance(failure, _Sign):
        parts = dict.fromkeys(get_args(Part))
        return {"request_segment": None, "parts": parts, "causes": [failure.cause]}
    facts = {"backend": failure.backend, "form": failure.form, "absurd": failure.absurd}
    verdict: Verdict = json.loads(_allocator.explain_message({**facts, **failure.figures}))
    return verdict


def _others(failures: list[_Failure], chosen: Cause) -> list[OtherFailure]:
    said = {chosen, *_ECHOES, *(["killed"] if chosen in {"oom-killer", "time-limit"} else [])}
    others: list[OtherFailure] = [
        {"cause": _verdict(failure)["causes"][0], "line": failure.line}
        for failure in sorted(failures, key=lambda failure: failure.line)
        if _weight(failure) >= _LEAST_CAUSE
    ]
    return [other for other in others if other["cause"] not in said]


def _report(failures: list[_Failure], messages: int) -> MessageReport:
    chosen = _choose(failures)
    verdict, figures = _verdict(chosen), chosen.figures
    return {
        "format": 1,
        "message": {name: figures.get(name) for name in get_args(Figure)},
        "details": {name: figures[name] for name in get_args(Detail) if name in figures},
        "source": {
            "backend": chosen.backend,
            "form": chosen.form if isinstance(chosen, Message) else "other",
            "reporter": chosen.reporter,
            "advises_max_split_size": isinstance(chosen, Message) and chosen.old_advice,
            "line": chosen.line,
            "messages": messages if isinstance(chosen, Message) else 1,
        },
        "others": _others([one for one in failures if one is not chosen], verdict["causes"][0]),
        **verdict,
    }


def explain_log(start: bytes, stream: BinaryIO) -> MessageReport | None:
    """The report on the log whose first bytes were `start`, or None if it shows no failure."""
    signs: dict[Cause, _Sign] = {}
    best, count = None, 0
    for message in find_messages(_without_signs(find_phrases(_blocks(start, stream)), signs)):
        count += 1
        if best is None or message.rank() >= best.rank():
            best = message
    failures: list[_Failure] = [*filter(None, [best]), *signs.values()]
    return _report(failures, count) if failures else None
