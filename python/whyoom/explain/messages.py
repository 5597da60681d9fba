"""Puts a log's phrases together into out-of-memory messages."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from whyoom.explain.model import Backend, Form
from whyoom.explain.phrases import Phrase
from whyoom.explain.wordings import Role
from whyoom.thresholds import MESSAGE_GAP_CHARACTERS, RESTATED_WITHIN_CHARACTERS

_MOST_PROCESSES = 64
_HUGE = 2**60  # how PyTorch prints "unknown" or "no limit"
_SIZES = ("requested", "capacity", "free", "allocated", "reserved")


@dataclass
class Message:
    line: int
    end: int = 0  # of its last phrase
    backend: Backend | None = None
    form: Form = "allocator"
    reporter: str | None = None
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
            self.reporter = wording.reporter or self.reporter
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

    def finish(self) -> "Message":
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


def find_messages(phrases: Iterable[Phrase]) -> Iterator[Message]:
    message = None
    for phrase in phrases:
        if message is None or not message.goes_on_with(phrase):
            if message and message.certain:
                yield message.finish()
            message = Message(phrase.line)
        message.add(phrase)
    if message and message.certain:
        yield message.finish()
