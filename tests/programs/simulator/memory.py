"""Devices and memory, on two simulated RTX 3090s."""

import os
import resource
import subprocess
import sys
import threading

import pytest
import torch
from checks import MIB, emptied, run

CONTEXT = int(os.environ["WHYOOM_SIM_CONTEXT"])


def properties_are_the_gpus():
    assert torch.cuda.is_available()
    assert torch.cuda.device_count() == 2
    found = torch.cuda.get_device_properties(1)
    assert "RTX 3090" in found.name
    assert (found.major, found.minor, found.multi_processor_count) == (8, 6, 82)
    assert (found.warp_size, found.max_threads_per_multi_processor) == (32, 1536)
    assert (found.shared_memory_per_block_optin, found.L2_cache_size) == (101376, 6 * MIB)
    assert torch.cuda.mem_get_info(0) == (found.total_memory - CONTEXT, found.total_memory)
    assert torch.cuda._raw_device_uuid_nvml()[1] == f"GPU-{found.uuid}"


def memory_is_taken_from_one_gpu_and_given_back():
    before = [torch.cuda.mem_get_info(device)[0] for device in (0, 1)]
    block = torch.empty(100 * MIB + 1, dtype=torch.uint8, device="cuda:1")
    assert torch.cuda.mem_get_info(0)[0] == before[0]
    assert torch.cuda.mem_get_info(1)[0] == before[1] - 102 * MIB
    del block
    emptied()
    assert torch.cuda.mem_get_info(1)[0] == before[1]


def the_gpu_fills_up_and_recovers():
    room = torch.cuda.mem_get_info()[0] // (2 * MIB) * 2 * MIB
    with pytest.raises(torch.OutOfMemoryError, match=r"this process has 422\.00 MiB memory in use"):
        torch.empty(room + 1, dtype=torch.uint8, device="cuda")
    assert torch.empty(room, dtype=torch.uint8, device="cuda").numel() == room
    emptied()


def small_copies_keep_their_bytes():
    data = torch.arange(MIB // 8)
    assert torch.equal(data.cuda().clone().to("cuda:1").cpu(), data)


def large_copies_are_zeros_and_take_no_ram():
    assert not torch.ones(MIB).cuda().cpu().any()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    ones = torch.ones(MIB)
    kept = [ones.cuda() for _ in range(2000)]
    assert len(kept) * ones.nbytes > 7 * 2**30
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100 * 1024


def a_reused_block_is_zeros():
    for size in (3, 5000, 100_000):
        old = torch.ones(size).cuda()
        address = old.data_ptr()
        del old
        new = torch.empty(size, device="cuda")
        assert new.data_ptr() == address
        assert not new.cpu().any()


def pinned_memory_is_known():
    data = torch.arange(10)
    assert not data.is_pinned()
    assert data.pin_memory().is_pinned()
    assert torch.equal(data.pin_memory().cuda(non_blocking=True).cpu(), data)


def forked_workers_leave_the_gpu_alone():
    free = torch.cuda.mem_get_info()[0]
    loader = torch.utils.data.DataLoader(range(8), batch_size=4, num_workers=1, pin_memory=True)
    assert [batch.is_pinned() for batch in loader] == [True, True]
    assert torch.cuda.mem_get_info()[0] == free


def another_process_takes_room_until_it_is_killed():
    free = torch.cuda.mem_get_info(1)[0]
    hog = (
        "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); block = ctypes.c_void_p();"
        f"print(cuda.cuMemAlloc_v2(ctypes.byref(block), {100 * MIB}), flush=True); input()"
    )
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hog], env=environment, **pipes) as other:
        assert other.stdout.readline() == b"0\n"
        assert torch.cuda.mem_get_info(1)[0] == free - CONTEXT - 100 * MIB
        with pytest.raises(torch.OutOfMemoryError, match=rf"Process {other.pid} has 522\.00 MiB"):
            torch.empty(2**40, device="cuda:1")
        other.kill()
    assert torch.cuda.mem_get_info(1)[0] >= free


def each_thread_has_its_device():
    thread = threading.Thread(target=torch.cuda.set_device, args=(1,))
    thread.start()
    thread.join()
    assert torch.cuda.current_device() == 0


def a_graph_has_a_private_pool_on_all_its_streams():
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        main = torch.empty(8 * MIB, device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            assert torch.cuda.is_current_stream_capturing()
            forked = main * 2
        torch.cuda.current_stream().wait_stream(side)
    graph.replay()
    with torch.cuda.stream(side):
        assert not torch.cuda.is_current_stream_capturing()
    pools = {each["address"]: each["segment_pool_id"] for each in torch.cuda.memory_snapshot()}
    assert pools[main.data_ptr()] == pools[forked.data_ptr()] == graph.pool()


def events_give_a_time():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    end.record()
    assert end.query()
    assert start.elapsed_time(end) > 0


def expandable_segments_grow_and_shrink():
    emptied()
    free = torch.cuda.mem_get_info()[0]
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    blocks = [torch.empty(30 * MIB, dtype=torch.uint8, device="cuda") for _ in range(4)]
    assert blocks[1].data_ptr() - blocks[0].data_ptr() == 30 * MIB
    assert torch.cuda.mem_get_info()[0] == free - 120 * MIB
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(free, dtype=torch.uint8, device="cuda")
    del blocks
    emptied()
    assert torch.cuda.mem_get_info()[0] == free


run(
    properties_are_the_gpus,
    memory_is_taken_from_one_gpu_and_given_back,
    the_gpu_fills_up_and_recovers,
    small_copies_keep_their_bytes,
    large_copies_are_zeros_and_take_no_ram,
    a_reused_block_is_zeros,
    pinned_memory_is_known,
    forked_workers_leave_the_gpu_alone,
    another_process_takes_room_until_it_is_killed,
    each_thread_has_its_device,
    a_graph_has_a_private_pool_on_all_its_streams,
    events_give_a_time,
    expandable_segments_grow_and_shrink,
)
