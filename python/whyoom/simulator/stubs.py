"""What becomes of each CUDA call that the simulator's C library does not define.

It is harmless and succeeds, or it needs no GPU and is left to the real library, or it is refused
and named in the report. So a call that a new PyTorch adds is never a silent success.
"""

import re
from collections.abc import Collection, Iterable

from whyoom.simulator.elf import Jump

# How each library says "not supported", by the start of its names. NVSHMEM's pointers are null.
_REFUSALS = {
    r"(__)?cuda[A-Z]": 801,
    r"cublas[A-Z]": 15,
    r"cudnn[A-Z]": 3000,
    r"cufft[A-Z]": 16,
    r"cusolver[A-Z]": 9,
    r"cusparse[A-Z]": 10,
    r"cupti[A-Z]": 27,
    r"cuFile[A-Z]": 5001,
    r"cu[A-Z]": 801,
    r"nccl[A-Z]": 5,
    r"nvml[A-Z]": 3,
    r"nvshmemx?_(malloc|(mc_)?ptr)$": 0,
    r"nvshmem": 1,
}

_LEFT_REAL = re.compile(
    r"""
      (cublas|cudnn|cufft|cusolver|cusparse|cupti|nccl)(Lt)?Get
        ((Cudart|MaxDevice)?Version|Property|(Last)?ErrorString|ErrorName|Status(String|Name)
         |ResultString|CallbackName)(_v2)?
    | nvshmem_info_get_version | nvshmemid_init_status
    """,
    re.VERBOSE,
)

# Calls that take no memory and write nothing on the host: launches, computing, waiting, settings.
_HARMLESS = re.compile(
    r"""
      __cuda(Register\w+|UnregisterFatBinary|PushCallConfiguration|LaunchKernel)
    | cu(da)?(
          Launch(Cooperative)?Kernel(ExC?)? | (Func|Kernel)Set\w+ | (Library|Module)Unload
        | (Ctx|Stream|Event)Synchronize | (Stream|Event)Query | Profiler(Start|Stop)
        | (Device|Ctx)(En|Dis)ablePeerAccess | (Device|Ctx)Set(CacheConfig|SharedMemConfig)
        | Graph(Launch|Upload|Destroy|ExecDestroy|RetainUserObject) | UserObject(Retain|Release)
        | Mem(Map|SetAccess|PoolSetAccess|PrefetchAsync|Advise) | MemcpyToSymbol(Async)?
        | Device(SetGraphMemAttribute|GraphMemTrim) | DevicePrimaryCtxRelease | SetDeviceFlags
        | Link(AddData|Destroy) | TensorMap\w+ | Logs(Un)?[rR]egisterCallback
      )
    | cublas(
          [SDCZH](gemm|gemv|ger[cu]?|sy(mm|mv|r2?k?)|he(mm|mv|r2?k?)|tr[ms][mv]|geam|dgmm
                  |axpy|copy|swap|[sd]?scal|dot[cu]?|getr[fi])(Ex|(Strided)?Batched)?
        | Gemm((Strided|Grouped)?Batched)?Ex | Dotc?Ex | Set(Workspace|SmCountTarget|AtomicsMode)
        | LtMatmul | Lt(MatmulDesc|MatmulPreference|MatrixLayout)(SetAttribute|Destroy)
      )
    | cudnn(
          Destroy | SetStream | BackendExecute | BatchNormalization\w+ | CTCLoss | SpatialTf\w+
        | RNN(Forward|Backward(Data|Weights)) | PoolingForward | RestoreDropoutDescriptor
        | Set(Activation|Dropout|Convolution|CTCLoss|Pooling|SpatialTransformer)\w+
      )
    | cufft(Destroy|Set(AutoAllocation|Stream|WorkArea)|XtExec|Exec[CRZD]2[CRZD])
    | cusolverDn(
          Destroy\w* | SetStream | X(gesvdj|syevj)Set\w+
        | [SDCZX](geev|geqrf|gesvd[aj]?|getr[fs]|potr[fs]|sytr[fs]|(or|un)[gm]qr|(sy|he)ev[dj]?)
          ((Strided)?Batched)?
      )
    | cusparse(
          Destroy\w* | Set(Mat\w+|PointerMode|Stream) | (Csr|DnMat|SpMat)Set\w+ | \w+_destroyDescr
        | Sp(MM|MV) | SDDMM(_preprocess)? | (SpS[MV]|[SDCZ]bsrs[mv]2)_(analysis|solve)
        | [SDCZ]bsrm[mv] | X(coo2csr|coosortByRow|csrsort) | CreateIdentityPermutation
      )
    | cupti(
          Activity(Enable|Disable|Flush|Register|Set|Push|Pop)\w* | Enable(Callback|Domain)
        | Unsubscribe | Finalize
      )
    | nccl(Comm(Finalize|Deregister)|RedOpDestroy)
    """,
    re.VERBOSE,
)

_PER_THREAD = re.compile(r"_pt(sz|ds)$")
_REVISION = re.compile(r"_(v\d+|64)$")
_LIBRARY = re.compile("|".join(f"(?P<n{index}>{start})" for index, start in enumerate(_REFUSALS)))


def plan_stubs(names: Iterable[str], modelled: Collection[str]) -> dict[str, Jump]:
    """Where to send those of the names that belong to CUDA and are not `modelled`."""
    statuses = {f"n{index}": status for index, status in enumerate(_REFUSALS.values())}
    # The driver and NVML answer to a call's first name with its current form.
    jumps = {
        name.removesuffix("_v2"): Jump(name)
        for name in modelled
        if re.fullmatch(r"(cu|nvml)[A-Z]\w+_v2", name) and name.removesuffix("_v2") not in modelled
    }
    for name in names:
        library = _LIBRARY.match(name)
        if not library or name in modelled or name in jumps or _LEFT_REAL.fullmatch(name):
            continue
        plain = _PER_THREAD.sub("", name)
        if plain in modelled:
            jumps[name] = Jump(plain)
        elif _HARMLESS.fullmatch(_REVISION.sub("", plain)):
            jumps[name] = Jump("whyoom_sim_succeed")
        else:
            jumps[name] = Jump("whyoom_sim_refuse", statuses[str(library.lastgroup)])
    return jumps
