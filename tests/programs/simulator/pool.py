"""PyTorch's other allocator, `backend:cudaMallocAsync`."""

import pytest
import torch
from checks import MIB, emptied, run


def the_pool_counts_tensors_and_keeps_what_is_freed():
    assert torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    free = torch.cuda.mem_get_info()[0]
    kept = [torch.empty(1024, device="cuda") for _ in range(1000)]
    torch.empty(100 * MIB, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_allocated() == sum(each.nbytes for each in kept)
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated() + 100 * MIB
    assert torch.cuda.memory_reserved() == free - torch.cuda.mem_get_info()[0] > 100 * MIB
    del kept
    assert emptied() == torch.cuda.max_memory_allocated() == 0
    assert torch.cuda.mem_get_info()[0] == free


def the_pool_runs_out():
    half = torch.cuda.mem_get_info()[0] // 2 + MIB
    with pytest.raises(torch.OutOfMemoryError):
        [torch.empty(half, dtype=torch.uint8, device="cuda") for _ in range(2)]


run(the_pool_counts_tensors_and_keeps_what_is_freed, the_pool_runs_out)
