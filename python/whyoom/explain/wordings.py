"""The phrases that PyTorch's out-of-memory messages are made of, from 0.3 on."""

from enum import Enum, auto
from typing import NamedTuple

from whyoom.explain.model import Backend, Cause, Form


class Role(Enum):
    OPENING = auto()
    TELLING = auto()  # enough to know a message whose start was cut off
    DETAIL = auto()  # might also be ordinary text, so it counts only within a message
    ABSURD = auto()
    OLD_ADVICE = auto()
    SIGN = auto()  # of signs.py, and no part of a message


class Wording(NamedTuple):
    """In `text`, `$` is a size with its unit, `#` a whole number and `x?` an optional letter.

    `^` is the start of a line, its prefix or a progress bar aside, and `%` its end.
    """

    role: Role
    text: str
    figures: tuple[str | None, ...] = ()  # what each `$` and `#` is
    backend: Backend | None = None
    form: Form = "allocator"
    reporter: str | None = None
    cause: Cause | None = None
    unless: str = ""  # what must not follow


def _opening(text: str, backend: Backend | None, form: Form = "allocator") -> Wording:
    return Wording(Role.OPENING, text, ("device",) * text.count("#"), backend, form)


def _library(text: str, reporter: str, backend: Backend = "cuda") -> Wording:
    return Wording(Role.OPENING, text, (), backend, "driver", reporter)


def _telling(text: str, *figures: str) -> Wording:
    return Wording(Role.TELLING, text, figures)


def _detail(text: str, *figures: str | None) -> Wording:
    return Wording(Role.DETAIL, text, figures)


# Each value has words before it, so that half of a number is never taken for the whole. Where two
# match at the same place, the earlier is meant.
WORDINGS = (
    _opening("allocation on device # would exceed", "cuda", "async"),
    _opening("outofmemoryerror: allocation on device", "cuda", "async"),
    _opening("cuda error: out of memory", "cuda", "driver"),
    _opening("cuda driver error: out of memory", "cuda", "driver"),
    _opening("cuda runtime error (2) : out of memory", "cuda", "driver"),
    _opening("cudaerrormemoryallocation", "cuda", "driver"),
    _opening("cuda_error_out_of_memory", "cuda", "driver"),
    _opening("error 2: out of memory", "cuda", "driver"),
    _opening("cudamalloc failed: out of memory", "cuda", "driver"),
    _opening("cuda failed with error out of memory", "cuda", "driver"),
    _library("cublas_status_alloc_failed", "cuBLAS"),
    _library("cudnn_status_alloc_failed", "cuDNN"),
    _library("error_device_allocation_failed", "cuDNN"),
    _library("cusolver_status_alloc_failed", "cuSOLVER"),
    _library("cusparse_status_alloc_failed", "cuSPARSE"),
    _library("cufft_alloc_failed", "cuFFT"),
    _library("triton error [cuda]: out of memory", "Triton"),
    _library("error out of memory at line", "bitsandbytes"),
    _library("hipblas_status_alloc_failed", "hipBLAS", "hip"),
    _opening("hiperroroutofmemory", "hip", "driver"),
    _opening("result_error_out_of_device_memory", "xpu", "driver"),
    _opening("allocation is out of device memory", "xpu", "driver"),
    _opening("callbackerroroutofmemory", "mps", "driver"),
    _opening("hip error: out of memory", "hip", "driver"),
    _opening("cuda out of memory", "cuda"),
    _opening("hip out of memory", "hip"),
    _opening("xpu out of memory", "xpu"),
    _opening("mps backend out of memory", "mps"),
    _opening("defaultcpuallocator:", "cpu"),
    _opening("failed with oom on device # while", None, "warning"),
    Wording(Role.ABSURD, "tried to allocate more than 1eb"),
    Wording(Role.OLD_ADVICE, "try setting max_split_size_mb"),
    _telling("tried to allocate $", "requested"),
    # 1.0 to 2.0
    _telling("gpu #; $ total capacity", "device", "capacity"),
    _telling("capacity; $ already allocated", "allocated"),
    _detail("allocated; $ free", "free"),
    _detail("free; $ cached", "unallocated"),
    _detail("free; $ allowed", "allowed"),
    _telling("free; $ reserved", "reserved"),
    _telling("allowed; $ reserved", "reserved"),
    # 2.1 on
    _detail("gpu # has a", "device"),
    _detail("total capaci?ty of $", "capacity"),
    _detail("which $ is free", "free"),
    _detail("this process has $ memory in use", "process"),
    _detail("process # has $ memory in use", None, "listed"),
    _detail("free. $ allowed", "allowed"),
    _detail("use. $ allowed", "allowed"),
    _telling("memory $ is allocated by", "allocated"),
    _detail("with $ allocated in private pools", "private_pools"),
    _telling("and $ is reserved by", "unallocated"),
    # cudaMallocAsync
    _detail("currently allocated : $", "allocated"),
    _detail("requested : $", "requested"),
    _detail("device limit : $", "capacity"),
    _telling("free (according to cuda): $", "free"),
    _detail("memory fraction) : $", "allowed"),
    # MPS
    _detail("mps allocated: $", "allocated"),
    _detail("other allocations: $", "overhead"),
    _detail("max allowed: $", "capacity"),
    # Warnings
    _detail("trying to allocate $", "requested"),
    _detail("trying to map $", "requested"),
    _detail("free: #, total: #)", "free", "capacity"),
)

# Only text near one of these is searched. Every message has one, once all but letters and digits is
# dropped, even if a line break and its prefix have spoilt another. Ordinary logs seldom do.
CLUES = (
    *(b"fmemory", b"aoutof", b"routof", b"timeerror2", b"mpsback", b"cpuall", b"oomond"),
    *(b"statusal", b"locfailed", b"tionondev", b"triedto", b"oallocate", b"tryingtoma"),
    *(b"alreadyall", b"totalcapac", b"reservedin", b"isreserved", b"allocatedby"),
    *(b"dingtocuda", b"nbsp", b"ememory", b"ormemoryall", b"eallocationf"),
)
