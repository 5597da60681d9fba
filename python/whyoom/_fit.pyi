def verdict(
    recordings: list[bytes],
    capacity: int,
    *,
    generation: int = 0,
    expandable: bool = False,
    max_split_size: int = 0,
) -> str:
    """JSON, which is null if no tensor was traced. A bad recording raises ValueError."""
