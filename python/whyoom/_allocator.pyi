from collections.abc import Iterable

def explain_text(pieces: Iterable[bytes], /) -> str:
    """The report on the out-of-memory message in a text, as JSON."""

def explain_snapshot(snapshot: object, /) -> str:
    """The report on an unpickled snapshot, as JSON. ValueError says why it is not one."""
