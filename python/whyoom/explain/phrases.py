"""Finds the known phrases in a log of any size.

The text may have been wrapped anywhere, even inside a number, given a prefix on each line, quoted
or coloured. It is first made plain, with a mark wherever a line's prefix may end. A phrase may then
have a line break between any two characters, and goes on at the line's start or after a mark.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from whyoom import _allocator
from whyoom.explain.signs import SIGN_CLUES, SIGNS
from whyoom.explain.wordings import CLUES, WORDINGS, Wording

_WORDINGS = (*WORDINGS, *SIGNS)
_CLUES = b" ".join([*CLUES, *SIGN_CLUES, b""]).decode()
_LONGEST_PREFIX = 160  # of a line, such as a time, a host and a rank
_LONGEST_PHRASE = 2048
_MARK = "\0"

_COLOUR = re.compile(r"\x1b[^A-Za-z]*[A-Za-z]?")
_BREAK = re.compile(r"\r|\\[nr]|<br>")
_DECORATION = re.compile(r"""[*`"'\\\ufffd]""")
# A prefix ends at a space or punctuation, though not after an ordinary word. A number at the end of
# a line is never one: each such line could be read in two ways, and a search would try them all.
_PREFIX_END = re.compile(r"(?:[^a-zA-Z0-9., \n]|[A-Z0-9.,] |[A-Z](?=\n))[ \t]*")

_NEW_LINE = r"(?:\n(?:.+?\0)??)"
_GAP = rf"[ \0]*{_NEW_LINE}{{0,3}}"
_WRAP = rf"{_NEW_LINE}{{0,3}}"  # a number has no spaces in it
_WITHIN_LINE = r"[^\n\0\]\d]"
_LINE_END = r"(?=[ \0]*\n)"
_TOKEN = re.compile(r"\S\??")
_NUMBER = rf"\d(?:{_WRAP}\d){{0,30}}"
_UNIT = f"(?:(?<=b){_GAP.join(['', *'ytes'])}|(?<!b){_GAP}(?:i{_GAP})?b)"
_VALUES = {
    "#": f"({_NUMBER})()",
    "$": rf"({_NUMBER}(?:{_WRAP}[.,](?:{_WRAP}\d){{1,2}})?){_GAP}([bkmgt]){_UNIT}",
}


class Phrase(NamedTuple):
    wording: Wording
    values: list[int]
    line: int
    start: int  # in the plain text
    end: int  # of its last value, as the next phrase may share the rest


def find_phrases(blocks: Iterable[bytes]) -> Iterator[Phrase]:
    """Each block should end with a line, and be longer than a message unless it is the last."""
    text, offset, line = "", 0, 1
    starts: list[int] = []  # of the plain text's lines
    numbers: list[int] = []  # of the same lines in the log
    for block, wanted in _near_clues(blocks):
        if wanted:
            for number, plain in _plain_lines(block, line):
                starts.append(offset + len(text))
                numbers.append(number)
                text += plain
        line += block.count(b"\n")
        done = max(len(text) - _LONGEST_PHRASE, 0) if wanted else len(text)
        for match in _pattern().finditer(text) if text else ():
            if match.start() >= done:
                break
            start = offset + match.start()
            number = numbers[bisect_right(starts, start) - 1]
            yield Phrase(*_read(match), number, start, offset + match.end())
            done = max(done, match.end())
        text = text[done:]
        offset += done if wanted else done + len(block)
        passed = max(bisect_right(starts, offset) - 1, 0)
        del starts[:passed], numbers[:passed]


def _near_clues(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each block, and whether it or a neighbour has a clue. An empty one without comes last.

    The log's end counts as a clue, so a short paste is always searched.
    """
    held, before, here = b"", False, False
    for block in chain(blocks, [b""]):
        after = not block or _allocator.has_clue(held[-128:] + block, _CLUES)
        yield held, before or here or after
        held, before, here = block, here, after
    yield b"", False


def _plain_lines(block: bytes, first_number: int) -> Iterator[tuple[int, str]]:
    # The messages are ASCII, so without its zero bytes UTF-16 reads like UTF-8.
    text = block.decode("ascii", "replace").replace("\0", "")
    text = _COLOUR.sub(lambda code: "\n" * code[0].count("\n"), text)
    text = _BREAK.sub("\r", text).replace("&nbsp;", " ").replace("&lt;", "<").replace("&gt;", ">")
    for number, line in enumerate(_DECORATION.sub("\t", text).split("\n"), first_number):
        for part in line.split("\r"):
            if part := part.strip(" \t"):
                yield number, _marked(part + "\n").lower().replace("\t", " ")


def _marked(line: str) -> str:
    prefix = line[:_LONGEST_PREFIX].partition("iB")[0]  # it never holds a size
    return _PREFIX_END.sub(lambda end: end[0] + _MARK, prefix) + line[len(prefix) :]


def _step(token: str) -> str:
    if token.endswith("?"):
        return f"(?:{_GAP}{re.escape(token[0])})?"
    return _LINE_END if token == "%" else _GAP + _VALUES.get(token, re.escape(token))


def _steps(wording: Wording) -> list[str]:
    """Its expression, in pieces. That has two groups for each value: the number and the unit."""
    tokens = _TOKEN.findall(wording.text.removeprefix("^"))
    steps = list(map(_step, tokens))
    steps[0] = steps[0].removeprefix(_GAP)
    if wording.text.startswith("^"):
        steps[1] = f"(?<!{_WITHIN_LINE}.){steps[1]}"
    end = max((n + 1 for n, token in enumerate(tokens) if token in _VALUES), default=len(tokens))
    if tokens[-1].isdigit():
        steps.append(r"(?!\d)")
    if wording.unless:
        steps.append(f"(?!{''.join(map(_step, _TOKEN.findall(wording.unless)))})")
    return [*steps[:end], f"(?={''.join(steps[end:])})"]


def _any_of(expressions: list[list[str]]) -> str:
    """What they start with in common is tried once. A value's groups must stay with its wording."""
    branches: dict[str, list[list[str]]] = {}
    for first, *rest in expressions:
        is_shared = rest and not first.endswith(tuple(_VALUES.values()))
        key, tail = (first, rest) if is_shared else (first + "".join(rest), [])
        branches.setdefault(key, []).extend([tail] if tail else [])
    texts = [first + _any_of(rests) for first, rests in branches.items()]
    return f"(?:{'|'.join(texts)})" if len(texts) > 1 else "".join(texts)


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile(_any_of([[*_steps(w), f"(?P<w{n}>)"] for n, w in enumerate(_WORDINGS)]))


def _read(match: re.Match[str]) -> tuple[Wording, list[int]]:
    assert match.lastgroup and match.lastindex
    wording = _WORDINGS[int(match.lastgroup[1:])]
    groups = range(match.lastindex - 2 * len(wording.figures), match.lastindex, 2)
    return wording, [_value(match[group], match[group + 1]) for group in groups]


def _value(number: str, unit: str) -> int:
    """PyTorch's units are binary, also where it wrote MB and GB."""
    digits = "".join(line.rpartition(_MARK)[2] for line in number.split("\n"))
    whole, _, decimals = digits.replace(",", ".").partition(".")
    hundredths = int(whole + decimals.ljust(2, "0"))
    return ((hundredths << 10 * "bkmgt".index(unit)) + 50) // 100
