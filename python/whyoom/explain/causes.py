"""The words for each cause that a log can show. render_message.py fills in their terms."""

from typing import NamedTuple

from whyoom.explain.model import Cause


class Words(NamedTuple):
    headline: str
    cause: str
    advice: str


_RUN = "`whyoom run YOUR_SCRIPT.py`"
_LESS_RAM = (
    f"To need less, lower num_workers and prefetch_factor, and load weights with mmap=True. {_RUN} "
    "shows what holds the RAM, also after a kill."
)
_MORE_SHM = (
    "Check `df -h /dev/shm`. Give Docker --shm-size=8g or --ipc=host; in Kubernetes, mount an "
    "emptyDir with `medium: Memory` there. Or lower num_workers and prefetch_factor."
)
_POISONED = "After it, every CUDA call of that process fails, often as if memory had run out."
CAUSES: dict[Cause, Words] = {
    "bad-size": Words(
        "the request ({requested}) is far beyond this hardware: a shape is probably wrong",
        "Sizes like this come from an accidental broadcast, such as [N] with [N, 1], a dense "
        "copy of something sparse, or a size computed from bad data.",
        "Print the shapes that go into the last line of your own code in the traceback.",
    ),
    "over-capacity": Words(
        "one request of {requested} is more than all of {device} ({capacity})",
        "Freeing other memory cannot help: this one tensor would not fit on the empty device.",
        "Check the shapes at the last line of your own code in the traceback. If they are right, "
        "do that operation in chunks, or shrink the batch, the resolution or the sequence.",
    ),
    "fraction": Words(
        "this process may use only {allowed} of {device}, and has reached that limit",
        "The device had {free} free, but a per-process memory fraction is set.",
        "Raise or remove the set_per_process_memory_fraction() call, or the "
        "per_process_memory_fraction allocator setting. A framework may have set it for you.",
    ),
    "overcommitted": Words(
        "PyTorch counts {allocated} of tensors, more than is really on {device}",
        "Some of that is not on the device. Windows and WSL spill into system RAM until that "
        "runs out too, and some servers, such as vLLM asleep, unmap memory that is still counted.",
        f"Treat the device as full: use a smaller model or batch, or see what fills it: {_RUN}.",
    ),
    "other-processes": Words(
        "other processes hold {others} of the {capacity} on {device}",
        "The request would have fitted in the memory that other processes hold.",
        "List them with {monitor}. Look for an old notebook kernel, a crashed run, or several "
        "ranks that all chose the same device.",
    ),
    "other-library": Words(
        "{overhead} is held by this process, but outside PyTorch's tensors",
        "The {overhead} outside PyTorch's allocator is much more than a driver context needs.",
        "{outside_advice}",
    ),
    "private-pools": Words(
        "{private_pools} of {device} is unused, but set aside for CUDA graphs",
        "A CUDA graph keeps all the memory that it ever needs, and no other tensor may use that.",
        "Delete the graphs that are no longer replayed, let graphs share one pool, or capture "
        "fewer shapes. torch.compile makes graphs in its reduce-overhead and max-autotune modes.",
    ),
    "fragmentation": Words(
        "memory is fragmented: PyTorch has {fragments} unused, but not {requested} in one piece",
        "The unused {fragments} lies in gaps between live tensors. empty_cache() cannot help: "
        "PyTorch had just tried that.",
        "{defragment}",
    ),
    "refused": Words(
        "the driver refused {requested} although {device} had {free} free",
        "The device was not full, and the message cannot tell why. Likely: the host ran out of "
        "RAM or page file, a memory fraction or a limit on one allocation applies, or another "
        "process freed memory just afterwards.",
        "Watch the host's memory and {monitor} during a run, and search your code for "
        "set_per_process_memory_fraction.",
    ),
    "large-request": Words(
        "one request of {requested} is too much for what is left of {device} ({capacity})",
        "A single tensor of {requested} is a quarter of the device or more.",
        "Look at the last line of your own code in the traceback. Shrink the batch, the "
        "resolution or the sequence, or do that operation in chunks.",
    ),
    "full": Words(
        "{device} is full: live tensors hold {tensors} of its {capacity}",
        "The request was only the last straw. The message cannot tell a leak from an iteration "
        "that is too large. A failure after many good iterations suggests a leak or one unusually "
        "large input; a failure in the first two suggests too large a model or batch.",
        f"{_RUN} says which it is, and names the line. If you are not training, check that the "
        "code runs under torch.no_grad().",
    ),
    "host": Words(
        "the system refused {asked_or_more}ordinary RAM; this is not about the GPU",
        "The message does not say how much was in use. If the request alone is near the "
        "machine's RAM, a shape is too large; if it is small, something else had filled the RAM.",
        f"Check the shapes at the last line of your own code in the traceback. {_RUN} shows what "
        "holds the rest.",
    ),
    "outside-allocator": Words(
        "{device} ran out outside PyTorch's allocator, so the error has no figures",
        "{outsider}The message cannot tell what filled it. At start-up it is usually another "
        "process, leaving no room for a context; later, this program's tensors, or too much "
        "pinned host memory.{old_wording}",
        f"See who uses the device with {{monitor}}. If it is only this program, try {_RUN}."
        "{if_not_full}",
    ),
    "unknown": Words(
        "memory ran short on {device}, but this message cannot tell why",
        "{why_unknown}",
        f"{_RUN} records what the message leaves out. See who else uses the device with "
        "{monitor}.",
    ),
    "oom-killer": Words(
        "the job ran out of host RAM, and {killer}; this is not about the GPU",
        "{ram_figures}The limit counts all of the job's processes together, with DataLoader "
        "workers and /dev/shm. {when_ram}",
        f"{{more_ram}} {_LESS_RAM}",
    ),
    "killed": Words(
        "{victim} was killed from outside, most likely for lack of host RAM, not GPU memory",
        "It got SIGKILL, which leaves no traceback. The kernel sends that when the machine or the "
        "container has no RAM left, but so do a time limit and `kill -9`. {when_ram}",
        "To confirm it, pipe `dmesg -T`, `sacct -j JOB` or `kubectl describe pod POD` into "
        f"`whyoom explain`. {_LESS_RAM}",
    ),
    "time-limit": Words(
        "the scheduler ended the job for its time limit or for another job, not for memory",
        "Any kill that follows in the log is the scheduler's.",
        "Ask for more time, or save checkpoints and resume from them.",
    ),
    "shared-memory": Words(
        "shared memory (/dev/shm) is full; this is not about the GPU",
        "DataLoader workers pass their batches through /dev/shm, and NCCL its buffers. A Docker "
        "container has only 64 MiB of it unless it asks for more.",
        f"{_MORE_SHM} If it fills only after many iterations, something keeps the batches: {_RUN} "
        "names it.",
    ),
    "bus-error": Words(
        "a process died of a bus error, most likely because shared memory (/dev/shm) is full",
        "The log does not confirm it. A mapped file that was cut short, or whose disk is full or "
        "went away, gives the same error.",
        _MORE_SHM,
    ),
    "mappings": Words(
        "the system refused to map another tensor in shared memory; this is not about the GPU",
        "Each tensor from a DataLoader worker is one mapping, and Linux allows a process about "
        "65,000 (vm.max_map_count). If the request is small, that ran out, and not the RAM.",
        f"Keep a .clone() of each batch that you store, and not the batch. {_RUN} names the line.",
    ),
    "open-files": Words(
        "the process probably has too many open files; memory itself did not run out",
        "Each tensor from a DataLoader worker holds a file open for as long as it is kept, and so "
        "does each file or socket that is never closed.",
        f"Keep a .clone() of each batch that you store, and not the batch; {_RUN} names the line. "
        "If nothing piles up, raise `ulimit -n`.",
    ),
    "pinned-memory": Words(
        "{reporter} could not get {asked}pinned host memory; this is not the GPU's own",
        "Pinned memory is RAM that cannot be swapped out. The RAM was full, or a limit on locked "
        "memory applies, as it does in WSL and some containers.",
        "Check `free -h` and `ulimit -l`; with Docker, pass --ulimit memlock=-1. Try "
        "pin_memory=False in the DataLoader.",
    ),
    "nccl": Words(
        "{reporter} could not get {asked}GPU memory for its buffers",
        "{reporter} allocates outside PyTorch, at the first use of each process group and each "
        "kind of exchange. By then PyTorch's cache, or another process, had taken the GPU. The "
        "traceback may say only ncclUnhandledCudaError.",
        "Call torch.cuda.empty_cache() before that collective, or run one like it at start-up. "
        "Check with {monitor} that each rank is alone on its GPU: call torch.cuda.set_device("
        "local_rank) first.",
    ),
    "kv-cache": Words(
        "{reporter} has too little GPU memory left for its KV cache",
        "The cache gets what is left of the server's share of the GPU after the weights and one "
        "trial batch, and must hold one request of the greatest length.{cache_figures}",
        "{more_cache} A quantized model, an 8-bit cache or more GPUs also leave more room.",
    ),
    "weights": Words(
        "the quantized model's weights do not fit in the GPU's free memory",
        'device_map="auto" had to put some layers on the CPU or the disk, where quantized ones '
        "cannot run.",
        "Check with {monitor} that nothing else is on the GPU, such as an earlier copy in a "
        "notebook. Otherwise load it in 4 bits, take a smaller model, or add a GPU.",
    ),
    "server-share": Words(
        "vLLM asks for a larger share of the GPU than is free",
        "gpu_memory_utilization is a share of the whole GPU, and some of that was already in use "
        "when vLLM started.",
        "See who holds it with {monitor}; an earlier server may still be running. To share the "
        "GPU, lower gpu_memory_utilization.",
    ),
    "server-warm-up": Words(
        "vLLM ran out of GPU memory while it warmed up with its largest batch",
        "It needs working memory for max_num_seqs requests at once, and the weights and the KV "
        "cache had left too little.",
        "Lower max_num_seqs, or lower gpu_memory_utilization, which shrinks the cache.",
    ),
    "buffer-limit": Words(
        "one tensor{of_size} is larger than {reporter} allows in a single buffer",
        "The limit is on each tensor, so freeing other memory cannot help. Attention over a long "
        "sequence or a large image is the usual source.",
        "Shrink the batch, the resolution or the sequence, or do that operation in chunks or on "
        "the CPU.",
    ),
    "kernel-resources": Words(
        "a Triton kernel needs more on-chip shared memory than this GPU has; the GPU is not full",
        "That is about 100 KiB in each of the GPU's processors, and is not /dev/shm. The kernel "
        "was tuned for a larger GPU.",
        "Use smaller block sizes or a lower num_stages, or another implementation of that "
        "operation. A smaller batch does not help.",
    ),
    "device-assertion": Words(
        "a GPU kernel failed an assertion, most often an index out of range; this is not a lack "
        "of memory",
        "Typical causes are a token or position beyond an embedding's size, and a label beyond "
        f"the number of classes. {_POISONED}",
        "Run with CUDA_LAUNCH_BLOCKING=1, or on the CPU, to get the line. Compare the largest "
        "index there with the size that it indexes.",
    ),
    "illegal-access": Words(
        "a GPU kernel touched memory that was not its own; this is a bug, not a lack of memory",
        "Typical causes are a bad index, a tensor on another GPU, and one of over 2**31 elements. "
        f"{_POISONED}",
        "Run with CUDA_LAUNCH_BLOCKING=1 to get the line, and check the tensors that go into it.",
    ),
    "library-failed": Words(
        "{reporter} failed without saying why; a full GPU is one common cause",
        "It needs GPU memory of its own, outside PyTorch's cache, and often does not say so when "
        "it gets none. An earlier bad index, or libraries of mismatched versions, fail alike.",
        "Try a much smaller batch while you watch {monitor}. If it still fails with memory free, "
        "run with {debugging} to see the first error.",
    ),
    "process-died": Words(
        "{victim} died, and this log does not say why",
        "A kill for lack of host RAM looks like this, and so do a full /dev/shm and a crash.",
        "Look further up the log, and pipe `dmesg -T` into `whyoom explain`. With a DataLoader, "
        "num_workers=0 shows a worker's own error.",
    ),
    "unfamiliar": Words(
        "the log mentions a lack of memory, but in words that whyoom does not know",
        "They are not those of PyTorch's allocators, so it cannot tell whether the GPU or the "
        "host's RAM ran out, or whether that ended the job.",
        f"Watch {{monitor}} and `free -h` during a run. {_RUN} shows what holds either.",
    ),
    "rank-lost": Words(
        "this rank lost contact with another; this log shows no lack of memory",
        "A rank that runs out of memory leaves the others waiting, but so does one that crashes, "
        "hangs or skips a collective.",
        "Explain all the ranks' logs together: `cat *.log | whyoom explain`.",
    ),
}
