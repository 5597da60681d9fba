"""Puts a log's phrases together into out-of-memory messages, and explains the most telling one."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, get_args

from whyoom import _allocator
from whyoom.explain.model import Backend, Figure, Form, MessageReport, Verdict
from whyoom.explain.phrases import Phrase, find_phrases
from whyoom.explain.wordings import Role
from whyoom.thresholds import MESSAGE_GAP_CHARACTERS, RESTATED_WITHIN_CHARACTERS

BLOCK_SIZE = 2**13
_LONGEST_LINE = 2**18  # a longer one is read as if it were wrapped
_MOST_PROCESSES = 64
_HUGE = 2**60  # how PyTorch prints "unknown" or "no limit"
_SIZES = ("requested", "capacity", "free", "allocated", "reserved")


@dataclass
class _Message:
    line: int
    end: int = 0  # of its last phrase
    backend: Backend | None = None
    form: Form = "allocator"
    figures: dict[str, int] = field(default_factory=dict)
    listed: list[int] = field(default_factory=list)  # what each numbered process has
    certain: bool = False
    absurd: bool = False
    old_advice: bool = False

    def has_sizes(self) -> bool:
        return self.absurd or any(size in self.figures for size in _SIZES)

    def goes_on_with(self, phrase: Phrase) -> bool:
        wording, gap = phrase.wording, phrase.start - self.end
        if wording.role is Role.OPENING:
            same = self.certain and wording.form == self.form
            return same and gap <= RESTATED_WITHIN_CHARACTERS and not self.has_sizes()
        # These two have no figures of the usual kind, so any that follow are another's.
        if wording.role is Role.TELLING and self.form in {"driver", "warning"}:
            return False
        return gap <= MESSAGE_GAP_CHARACTERS and self.figures.keys().isdisjoint(wording.figures)

    def add(self, phrase: Phrase) -> None:
        wording = phrase.wording
        if wording.role is Role.OPENING:
            self.backend, self.form, self.line = wording.backend, wording.form, phrase.line
        self.certain |= wording.role not in {Role.DETAIL, Role.OLD_ADVICE}
        self.absurd |= wording.role is Role.ABSURD
        self.old_advice |= wording.role is Role.OLD_ADVICE
        self.end = phrase.end
        for name, value in zip(wording.figures, phrase.values, strict=True):
            if value >= _HUGE:
                self.absurd |= name == "requested"
            elif name == "listed":
                self.listed = [*self.listed, value][:_MOST_PROCESSES]
            elif name:
                self.figures[name] = value

    def finish(self) -> "_Message":
        figures = self.figures
        if "allocated" in figures and "unallocated" in figures:
            figures["reserved"] = figures["allocated"] + figures["unallocated"]
        if {"capacity", "free", "reserved"} <= figures.keys():
            # In a container, this process is listed by a number like any other. It must be among
            # them if what they leave over is too little for it.
            unlisted = max(figures["capacity"] - figures["free"] - sum(self.listed), 0)
            possible = [size for size in self.listed if size >= figures["reserved"]]
            if possible and unlisted < figures["reserved"]:
                figures.setdefault("process", min(possible))
        return self

    def rank(self) -> int:
        """A whole error says most, and a bare mention of one least."""
        if self.form == "warning":
            return 1
        if not self.has_sizes():
            return 0 if self.form == "allocator" else 2
        has_no_reserve = self.backend in {"cpu", "mps"} or self.form == "async"
        return 4 if self.absurd or has_no_reserve or "reserved" in self.figures else 3


def explain_log(start: bytes, stream: BinaryIO) -> MessageReport | None:
    """The report on the log whose first bytes were `start`, or None if it has no message.

    It is on the last of those that say most: an earlier error may have been caught.
    """
    best, count = None, 0
    for message in _messages(find_phrases(_blocks(start, stream))):
        count += 1
        if best is None or message.rank() >= best.rank():
            best = message
    return _report(best, count) if best else None


def _blocks(start: bytes, stream: BinaryIO) -> Iterator[bytes]:
    # A short read is the end. To read on would ask a terminal for a second Ctrl-D.
    while len(block := stream.read(BLOCK_SIZE)) == BLOCK_SIZE:
        rest = stream.readline(_LONGEST_LINE)
        yield start + block + rest
        if not rest:
            return
        start = b""
    yield start + block


def _messages(phrases: Iterable[Phrase]) -> Iterator[_Message]:
    message = None
    for phrase in phrases:
        if message is None or not message.goes_on_with(phrase):
            if message and message.certain:
                yield message.finish()
            message = _Message(phrase.line)
        message.add(phrase)
    if message and message.certain:
        yield message.finish()


def _report(message: _Message, count: int) -> MessageReport:
    origin = {"backend": message.backend, "form": message.form}
    text = _allocator.explain_message({**origin, **message.figures, "absurd": message.absurd})
    verdict: Verdict = json.loads(text)
    return {
        "format": 1,
        "message": {name: message.figures.get(name) for name in get_args(Figure)},
        "source": {
            "backend": message.backend,
            "form": message.form,
            "advises_max_split_size": message.old_advice,
            "line": message.line,
            "messages": count,
        },
        **verdict,
    }
