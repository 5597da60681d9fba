"""Judges each read of an unknown value from the GPU: is it only logged, or does it decide
something?"""

import threading
from types import FrameType
from typing import Any

from . import branches, notes, stand_ins
from .uses import Use, is_passing_sizes, uses_of_result


class _Thread(threading.local):
    unknown_reads = 0


this_thread = _Thread()


def read_number(guess: Any) -> Any:
    """Returns the number to give the program."""
    frame = notes.caller()
    if frame is None or notes.is_silent():
        return guess
    this_thread.unknown_reads += 1
    if branches.test_at(frame):
        answer = decide(frame, bool(guess))
        return guess if answer == bool(guess) else type(guess)(answer)
    is_integer = isinstance(guess, int)
    if type(guess) is int and is_passing_sizes(frame):
        notes.note(Use.SIZE.value)
    elif is_integer and Use.UNSEEN in uses_of_result(frame):
        notes.note("an integer, in code without source")
    else:
        _follow(frame)
    return stand_ins.for_number(guess)


def copied_to_host() -> None:
    frame = notes.caller()
    if frame is not None and not notes.is_silent():
        _follow(frame)


def decide(frame: FrameType, guess: bool) -> bool:
    """For a truth value that the frame has asked for. A check is taken to pass, since a run that
    fails it has no peak worth knowing."""
    test = branches.test_at(frame)
    if test and test.passing_answer is not None:
        return test.passing_answer
    notes.note(Use.BRANCH.value)
    return guess


def _follow(frame: FrameType) -> None:
    """Notes what the result of the frame's call decides, there or in the frames that it is returned
    to."""
    while True:
        uses = uses_of_result(frame)
        for use in (Use.SIZE, Use.BRANCH):
            # What PyTorch copies to the host for itself, it saves or offloads.
            if use in uses and not notes.is_pytorchs(frame):
                notes.note(use.value, frame)
                return
        if Use.RETURNED not in uses or frame.f_back is None:
            return
        frame = frame.f_back
        if test := branches.test_at(frame):
            if test.passing_answer is None:
                notes.note(Use.BRANCH.value, frame)
            return
