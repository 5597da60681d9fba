"""Finds the known phrases in a log of any size.

The text may have been wrapped anywhere, even inside a number, given a prefix on each line, quoted
or coloured. It is first made plain, with a mark wherever a line's prefix may end. A phrase may then
have a line break between any two characters, and goes on at the line's start or after a mark.
"""

import re
import string
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from whyoom.explain.wordings import CLUES, WORDINGS, Wording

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
_NUMBER = rf"\d(?:{_WRAP}\d){{0,30}}"
_UNIT = f"(?:(?<=b){_GAP.join(['', *'ytes'])}|(?<!b){_GAP}(?:i{_GAP})?b)"
_VALUES = {
    "#": f"({_NUMBER})()",
    "$": rf"({_NUMBER}(?:{_WRAP}[.,](?:{_WRAP}\d){{1,2}})?){_GAP}([bkmgt]){_UNIT}",
}

_LOWER_CASE = bytes(range(256)).lower()
_NOT_ALPHANUMERIC = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))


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
    """Each block, and whether it or a neighbour has a clue. An empty one without comes last."""
    held, before, here = b"", False, False
    for block in chain(blocks, [b""]):
        letters = (held[-64:] + block).translate(_LOWER_CASE, _NOT_ALPHANUMERIC)
        after = any(map(letters.__contains__, CLUES))
        yield held, before or here or after
        held, before, here = block, here, after
    yield b"", False


def _plain_lines(block: bytes, first_number: int) -> Iterator[tuple[int, str]]:
    # The messages are ASCII, so without its zero bytes UTF-16 reads like UTF-8.
    text = block.decode("ascii", "replace").replace("\0", "")
    text = _COLOUR.sub(lambda code: "\n" * code[0].count("\n"), text)
    text = _BREAK.sub("\r", text).replace("&nbsp;", " ")
    for number, line in enumerate(_DECORATION.sub("\t", text).split("\n"), first_number):
        for part in line.split("\r"):
            if part := part.strip(" \t"):
                yield number, _marked(part + "\n").lower().replace("\t", " ")


def _marked(line: str) -> str:
    prefix = line[:_LONGEST_PREFIX].partition("iB")[0]  # it never holds a size
    return _PREFIX_END.sub(lambda end: end[0] + _MARK, prefix) + line[len(prefix) :]


def _expression(wording: Wording) -> str:
    """It has two groups for each value: the number and the unit."""
    tokens = re.findall(r"\S\??", wording.text)
    steps = [
        f"(?:{_GAP}{token[0]})?"
        if token.endswith("?")
        else _GAP + _VALUES.get(token, re.escape(token))
        for token in tokens
    ]
    end = max((n + 1 for n, token in enumerate(tokens) if token in _VALUES), default=len(tokens))
    return f"{''.join(steps[:end]).removeprefix(_GAP)}(?={''.join(steps[end:])})"


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile("|".join(f"{_expression(w)}(?P<w{n}>)" for n, w in enumerate(WORDINGS)))


def _read(match: re.Match[str]) -> tuple[Wording, list[int]]:
    assert match.lastgroup and match.lastindex
    wording = WORDINGS[int(match.lastgroup[1:])]
    groups = range(match.lastindex - 2 * len(wording.figures), match.lastindex, 2)
    return wording, [_value(match[group], match[group + 1]) for group in groups]


def _value(number: str, unit: str) -> int:
    """PyTorch's units are binary, also where it wrote MB and GB."""
    digits = "".join(line.rpartition(_MARK)[2] for line in number.split("\n"))
    whole, _, decimals = digits.replace(",", ".").partition(".")
    hundredths = int(whole + decimals.ljust(2, "0"))
    return ((hundredths << 10 * "bkmgt".index(unit)) + 50) // 100
