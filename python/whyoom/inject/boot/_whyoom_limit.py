"""`--limit` on a GPU, which is PyTorch's per-process memory fraction."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def cap_gpus(limit: int, probe: "Any") -> None:
    """Call it as CUDA starts. Where the program has a cap of its own, the smaller one holds."""
    cuda, native = sys.modules["torch.cuda"], sys.modules["torch._C"]
    set_fraction = native._cuda_setMemoryFraction
    # A PyTorch that cannot tell its fraction has no allocator setting for it either.
    get_fraction = getattr(native, "_cuda_getMemoryFraction", lambda index: 1.0)
    sizes = {i: cuda.get_device_properties(i).total_memory for i in range(cuda.device_count())}

    def set_within_limit(fraction: float, index: int) -> None:
        set_fraction(min(fraction, limit / sizes.get(index, limit)), index)

    vars(native)["_cuda_setMemoryFraction"] = set_within_limit
    # The probe cannot stand in for an AMD GPU, which stays current. So the current one comes last.
    current = cuda.current_device()
    try:
        for index in sorted(sizes, key=lambda index: index == current):
            probe.stand_in_for_gpu(sizes[index])
            set_within_limit(get_fraction(index), index)
    finally:
        probe.stand_in_for_gpu(0)
