"""`--limit` on a GPU, which is PyTorch's per-process memory fraction."""

import sys


def cap_gpus(limit: int) -> None:
    """Call it as CUDA starts. Where the program has a cap of its own, the smaller one holds."""
    cuda, native = sys.modules["torch.cuda"], sys.modules["torch._C"]
    set_fraction = native._cuda_setMemoryFraction
    # A PyTorch that cannot tell its fraction has no allocator setting for it either.
    get_fraction = getattr(native, "_cuda_getMemoryFraction", lambda index: 1.0)
    shares = {
        index: limit / cuda.get_device_properties(index).total_memory
        for index in range(cuda.device_count())
    }

    def set_within_limit(fraction: float, index: int) -> None:
        set_fraction(min(fraction, shares.get(index, 1.0)), index)

    vars(native)["_cuda_setMemoryFraction"] = set_within_limit
    # Older PyTorch makes each GPU the current one and leaves it so. The current one comes last.
    current = cuda.current_device()
    for index in sorted(shares, key=lambda index: index == current):
        try:
            set_within_limit(get_fraction(index), index)
        except RuntimeError:
            # It also makes a context there, and another process may have left no room for one.
            continue
