"""Tells from a frame's bytecode whether the value that it is reading goes straight into a test."""

import dis
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FrameType

_PASSING = {"TO_BOOL", "UNARY_NOT", "COPY", "EXTENDED_ARG"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_UNCONDITIONAL = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD_NO_INTERRUPT"}


@dataclass(frozen=True)
class Test:
    # For a check, such as an `assert`: the one answer that does not lead to an exception.
    passing_answer: bool | None


def test_at(frame: FrameType) -> Test | None:
    return _test_at(frame.f_code, frame.f_lasti)


def is_comparing(frame: FrameType) -> bool:
    """As opposed to calling `max` or `sorted`, which compare too."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] == "COMPARE_OP"


@lru_cache(1024)
def _test_at(code: CodeType, offset: int) -> Test | None:
    steps = list(dis.get_instructions(code))
    place = max(place for place, step in enumerate(steps) if step.offset <= offset)
    if steps[place].opname not in _PASSING and not _is_test(steps[place]):
        place += 2 if steps[place].opname == "PRECALL" else 1
    negated = False
    while place < len(steps) and steps[place].opname in _PASSING:
        negated ^= steps[place].opname == "UNARY_NOT"
        place += 1
    if place >= len(steps) or not _is_test(steps[place]):
        return None
    places = {step.offset: place for place, step in enumerate(steps)}
    jump_raises = _always_raises(steps, places, places[steps[place].argval], place)
    if jump_raises == _always_raises(steps, places, place + 1, place):
        return Test(None)
    answer_that_jumps = ("IF_TRUE" in steps[place].opname) != negated
    return Test(answer_that_jumps != jump_raises)


def _is_test(step: dis.Instruction) -> bool:
    return "IF_TRUE" in step.opname or "IF_FALSE" in step.opname


def _always_raises(
    steps: list[dis.Instruction], places: dict[int, int], start: int, test: int
) -> bool:
    pending, seen, raises = [start], set(), False
    while pending:
        place = pending.pop()
        if place in seen:
            continue
        seen.add(place)
        if place in (test, len(steps)) or steps[place].opname.startswith(("RETURN", "YIELD")):
            return False
        step = steps[place]
        if step.opname in ("RAISE_VARARGS", "RERAISE"):
            raises = True
            continue
        if step.opcode in _JUMPS:
            pending.append(places[step.argval])
        if step.opname not in _UNCONDITIONAL:
            pending.append(place + 1)
    return raises
