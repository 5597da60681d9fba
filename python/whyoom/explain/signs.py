"""What a log says of memory apart from the messages of PyTorch's allocators: the words of the
kernel, of schedulers and launchers, and of other libraries."""

import re

from whyoom.explain.model import Backend, Cause
from whyoom.explain.wordings import Role, Wording


def _signs(
    cause: Cause, reporter: str | None, *texts: str, backend: Backend | None = None
) -> list[Wording]:
    """A text may end in `|` and the names of its values, and in `!` and what must not follow."""
    signs = []
    for text in texts:
        text, _, unless = text.partition("!")
        text, _, names = text.partition("|")
        figures = tuple(names.split()) or (None,) * (text.count("#") + text.count("$"))
        signs.append(Wording(Role.SIGN, text, figures, backend, "other", reporter, cause, unless))
    return signs


# Where two match at the same place, the earlier is meant.
SIGNS = (
    *_signs(
        "oom-killer",
        "the kernel",
        *("invoked oom-killer", "out of memory: kille?d? process", "oom-kill:constraint"),
        *("anon-rss:$|resident", "killed by the oom killer", "with result oom-kill"),
    ),
    *_signs(
        "oom-killer",
        "a container",
        "cgroup out of memory",
        "memory: usage $, limit $, failcnt|_ limit",
    ),
    *_signs(
        "oom-killer",
        "a container",
        *("oom killed!:?=?false", "node was low on resource: memory"),
        "killed due to memory usage",
        "condition: [memorypressure]",
    ),
    *_signs(
        "oom-killer",
        "Slurm",
        *("oom-?_?kill event", "task #: out of memory", "step tasks have been oom killed"),
        *("exceeded job memory limit", "exceeded step memory limit", "job # exceeded memory limit"),
        *("out_of_me+", "out_of_memory 0:125", "state:?=? out_of_memory"),
    ),
    *_signs(
        "oom-killer",
        "the scheduler",
        *("term_memlimit", "job killed: v?mem", "gone over memory limit"),
        *("gone over cgroup memory limit", "instance type with more memory"),
    ),
    *_signs(
        "oom-killer",
        "Ray",
        *("killed due to memory pressure", "node running low on memory", "rayoutofmemoryerror"),
    ),
    *_signs(
        "oom-killer",
        "the notebook",
        *("after using all available ram", "allocate more memory than is available"),
    ),
    *_signs("killed", "a DataLoader worker", "is killed by signal: killed"),
    *_signs(
        "killed",
        None,
        *("exit code:?=? -9", "return code:?=? -9", "with code -9", "exit status:? -9"),
        *(
            "exit code:?=? 137",
            "return code:?=? 137",
            "with code 137",
            "status code:? 137",
            "exit status:? 137",
        ),
        *("exited (137)", "signal 9 (sigkill)", "signal 9 (killed)", "with signal sigkill"),
        *("signals.sigkill", "sigkill(-9)", "was sent sigkill", "by signal 9"),
        *(
            "^killed%",
            "^killed: 9",
            "line #: # killed",
            "]+?-? # killed",
            "]+ killed",
            "zsh: killed",
        ),
    ),
    *_signs(
        "time-limit",
        "the scheduler",
        *("due to time limit", "due to preemption", "term_runlimit", "job killed: walltime"),
    ),
    *_signs(
        "shared-memory",
        "PyTorch",
        *("out of shared memory", "insufficient shared memory", "is killed by signal: bus error"),
        *("unable to write to file </torch_", "unable to allocate shared memory"),
        "unable to resize file <filename not",
    ),
    *_signs(
        "shared-memory", "NCCL", "while creating shared memory segment", "failed to extend /dev/shm"
    ),
    *_signs(
        "bus-error",
        None,
        "^bus error",
        "bus error (core dumped)",
        "(sigbus)",
        "signal sigbus",
        "exit code: -7",
    ),
    *_signs(
        "mappings",
        "PyTorch",
        "unable to mmap $ from file </torch_|requested",
        "unable to mmap $ from file <filename not|requested",
    ),
    *_signs(
        "open-files",
        None,
        *("items of ancdata", "too many open files", "unable to open shared memory object"),
    ),
    *_signs(
        "host", "NumPy", "unable to allocate $ for an array|requested", "for an array with shape"
    ),
    *_signs("host", "Windows", "paging file is too small", "open shared file mapping"),
    *_signs(
        "host",
        None,
        *(
            "^memoryerror%",
            "^memoryerror:!cuda",
            "std::bad_alloc!:out_of_memory",
            "errno 12] cannot",
        ),
        *(">: cannot allocate memory", "cannot allocate memory (os error", "buy new ram"),
        *("error_out_of_host_memory", "host_allocation_failed"),
    ),
    *_signs("pinned-memory", "NCCL", "failed to cuda host alloc $|requested"),
    *_signs(
        "nccl",
        "NCCL",
        *("failed to cuda c?m?alloc $|requested", "failed to cuda calloc async $|requested"),
        "cuda failure 2? out of memory",
        backend="cuda",
    ),
    *_signs("nccl", "RCCL", "hip failure 2? out of memory", backend="hip"),
    *_signs(
        "kv-cache",
        "vLLM",
        *("no available memory for the cache blocks", "s max seq len (#),|length"),
        *("($ kv cache is needed|needed", "larger than the available kv cache memory ($|available"),
        *(
            "estimated maximum model length is #.|fitting_length",
            "stored in kv cache (#).|fitting_length",
        ),
    ),
    *_signs("kv-cache", "SGLang", "try to increase --mem-fraction-static"),
    *_signs("weights", "Transformers", "dispatched on the cpu or the disk"),
    *_signs("server-share", "vLLM", "less than desired gpu memory utilization"),
    *_signs("server-warm-up", "vLLM", "occurred when warming up"),
    *_signs("buffer-limit", "MPS", "invalid buffer size: $|requested", backend="mps"),
    *_signs("buffer-limit", "MPS", "total bytes of ndarray", backend="mps"),
    *_signs("buffer-limit", "XPU", "memory block with size larger than", backend="xpu"),
    *_signs("kernel-resources", "Triton", "out of resource: shared memory"),
    *_signs(
        "device-assertion",
        "CUDA",
        *("device-side assert triggered", "thread: [#,#,#] assertion", "assertion srcindex"),
    ),
    *_signs("illegal-access", "CUDA", "illegal memory access was encountered"),
    *_signs(
        "library-failed",
        "cuBLAS",
        *("cublas_status_not_initialized", "cublas_status_execution_failed"),
        "cublas_status_internal_error",
    ),
    *_signs(
        "library-failed",
        "cuDNN",
        *("cudnn_status_not_initialized", "cudnn_status_execution_failed"),
        *("cudnn_status_internal_error!_", "unable to find a valid cudnn algorithm"),
        "unable to find an engine to execute",
    ),
    *_signs("library-failed", "cuSOLVER", "cusolver_status_internal_error"),
    *_signs("library-failed", "cuFFT", "cufft_internal_error"),
    *_signs("library-failed", "PyTorch's allocator", "nvml_success == r internal assert"),
    *_signs("library-failed", "ROCm", "hsa_status_error_out_of_resources", backend="hip"),
    *_signs(
        "library-failed",
        "Intel's XPU runtime",
        *("result_error_out_of_resources", "pi_error_out_of_resources", "cl_out_of_resources"),
        backend="xpu",
    ),
    *_signs("library-failed", "NCCL", "ncclunhandledcudaerror", "unhandled cuda error"),
    *_signs("process-died", "a DataLoader worker", ") exited unexpectedly"),
    *_signs("process-died", "the DataLoader's pinning thread", "pin memory thread exited"),
    *_signs("process-died", "a Ray worker", "worker died or was killed", "worker process has died"),
    *_signs("process-died", "a pool's worker", "pool was terminated abruptly"),
    *_signs(
        "process-died",
        "the notebook's kernel",
        *("appears to have died", "kernel crashed while executing"),
    ),
    *_signs(
        "rank-lost",
        None,
        *("caught collective operation timeout", "ncclremoteerror", "connection closed by peer"),
    ),
    *_signs(
        "unfamiliar",
        None,
        *("out of memory", "not enough memory", "insufficient memory", "cannot allocate memory"),
        *("failed to allocate", "unable to allocate", "could not allocate", "oom when allocating"),
    ),
)
# Healthy jobs print this on every line.
_EVERYDAY = {"memoryusage"}


def _clue(sign: Wording) -> bytes:
    runs = re.split(r"[#$]|[a-z0-9]\?", sign.text)
    letters = (re.sub("[^a-z0-9]", "", run) for run in runs)
    return max((run for run in letters if run not in _EVERYDAY), key=len).encode()


# As wordings.CLUES: the longest fixed part of each.
SIGN_CLUES = tuple(sorted(set(map(_clue, SIGNS))))
