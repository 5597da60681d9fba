from typing import TypeAlias

# file, line, function, source, code, part, bytes
_Line: TypeAlias = tuple[str, int, str, str, str, str, int]
# The lines, the modules' names and bytes, and whether each of those lists is cut short.
_Shares: TypeAlias = tuple[list[_Line], list[tuple[str, int]], bool, bool]

def changes(before: _Shares, after: _Shares, /) -> str:
    """The `lines` and `modules` of a diff, as JSON."""
