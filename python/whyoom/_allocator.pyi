def explain_message(message: dict[str, object], /) -> str:
    """The verdict on an out-of-memory message, as JSON.

    Its keys are `backend`, `form` and the fields of wo_oom_figures. A missing size is unknown.
    """

def explain_snapshot(snapshot: object, library_marks: list[str], /) -> str:
    """The report on an unpickled snapshot, as JSON. ValueError says why it is not one.

    A file with one of the marks in its path is a library's.
    """

def has_clue(text: bytes, clues: str, /) -> bool:
    """Whether the text's letters and digits hold a clue. A space follows each clue."""
