def verdict(
    recordings: list[bytes],
    capacity: int,
    generation: int,
    allocator: tuple[bool, int, int, int, tuple[int, ...]],
    workspace: int,
    simulated: tuple[int, int],
    failing_step: int,
) -> str:
    """JSON, which is null if no tensor was traced. A bad recording raises ValueError.

    The arguments are the fields of wo_fit_gpu. `simulated` is a capacity and a context.
    """
