RECORDING_LIMIT: int

def report(
    recordings: list[bytes],
    *,
    ended: bool = False,
    running: bool = False,
    status: int = 0,
    oom_killed: bool = False,
) -> str:
    """The report's facts as JSON. A bad recording raises ValueError(reason, its index)."""
