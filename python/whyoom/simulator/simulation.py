"""The folder and the environment in which a program finds simulated GPUs."""

import importlib.util
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.simulator import elf
from whyoom.simulator.gpus import CONTEXT_BYTES, GpuSpec
from whyoom.simulator.installation import usable_build
from whyoom.simulator.stubs import plan_stubs
from whyoom.sizes import format_size

_SIMULATOR = "libwhyoom_simulator.so"
_DRIVER = "libcuda.so.1"
_NVML = "libnvidia-ml.so.1"
# What runs inside the program's Python, by the name that it has there.
_MODULES = {
    "sitecustomize.py": "startup.py",
    "_whyoom_lone_rank.py": "lone_rank.py",
    "_whyoom_values": "values",
    "_whyoom_libraries.py": "../libraries.py",
}
# Kernels that are tuned here are tuned on times that mean nothing, so no real run may find them.
_CACHES = (
    "PYTORCH_KERNEL_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUDA_CACHE_PATH",
)


class Simulation:
    """Simulated GPUs, which all processes that get `environment()` share.

    With `one_rank`, a single process stands for every rank of a distributed job. With `values`,
    small tensors are computed on the CPU, where otherwise only copies have contents.
    """

    folder: Path

    def __init__(self, gpus: GpuSpec, one_rank: bool = False, *, values: bool = False) -> None:
        self.gpus = gpus
        self.one_rank = one_rank
        self.values = values
        self._build = usable_build()
        self._preloaded: list[Path] = []

    def __enter__(self) -> "Simulation":
        self.folder = Path(tempfile.mkdtemp(prefix="whyoom-gpu-", dir=_temporary_root()))
        try:
            self._write_libraries()
            self._link_modules()
            for variable in _CACHES:
                (self.folder / variable.lower()).mkdir()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def environment(self, environment: Mapping[str, str]) -> dict[str, str]:
        """A copy of the environment, in which CUDA is the simulator."""
        result = {**environment, **self._settings()}
        # It chooses among the machine's real GPUs.
        result.pop("CUDA_VISIBLE_DEVICES", None)
        for variable, ours in [
            ("LD_PRELOAD", self._preloaded),
            ("LD_LIBRARY_PATH", [self.folder / "load"]),
            ("PYTHONPATH", [self.folder / "python"] if self.one_rank or self.values else []),
        ]:
            if ours:
                result[variable] = ":".join(filter(None, [*map(str, ours), result.get(variable)]))
        result.update({variable: str(self.folder / variable.lower()) for variable in _CACHES})
        result["TRITON_LIBCUDA_PATH"] = str(self.folder / "link")
        return result

    def unmodelled(self) -> list[str]:
        """The calls that were made so far and that the simulator could not answer."""
        return self._notes("unmodelled")

    def guessed(self) -> list[str]:
        """The kinds of memory that were used so far and whose size is not exact."""
        return self._notes("guessed")

    def _notes(self, kind: str) -> list[str]:
        path = self.folder / kind
        return list(dict.fromkeys(path.read_text().splitlines())) if path.exists() else []

    def _settings(self) -> dict[str, str]:
        gpu, architecture = self.gpus.gpu, self.gpus.gpu.architecture
        settings = {
            "FOLDER": self.folder,
            "NAME": f"NVIDIA {gpu.name or format_size(gpu.capacity)} (simulated)",
            "COUNT": self.gpus.per_machine,
            "CAPABILITY": gpu.capability,
            "CUDA_VERSION": self._build.cuda_version,
            "SM_COUNT": gpu.sm_count,
            "THREADS_PER_SM": architecture.threads_per_sm,
            "BLOCKS_PER_SM": architecture.blocks_per_sm,
            "SHARED_PER_BLOCK": architecture.shared_kib_per_block * 2**10,
            "SHARED_PER_SM": architecture.shared_kib_per_sm * 2**10,
            "L2_CACHE": architecture.l2_cache_mib * 2**20,
            "MEMORY": gpu.total_memory,
            "CONTEXT": CONTEXT_BYTES,
            "ONE_RANK": int(self.one_rank),
            "VALUES": int(self.values),
        }
        return {f"WHYOOM_SIM_{name}": str(value) for name, value in settings.items()}

    def _link_modules(self) -> None:
        (self.folder / "python").mkdir()
        for name, source in _MODULES.items():
            (self.folder / "python" / name).symlink_to(Path(__file__).parent / source)

    def _write_libraries(self) -> None:
        """Fill `load` for the dynamic loader, and `link` for the linker that Triton runs.

        The loader never looks for a library whose name it has loaded already. So preloading ours
        under the real ones' names keeps those out, whatever the program's search path.
        """
        simulator = _simulator_library()
        load, link = self.folder / "load", self.folder / "link"
        load.mkdir()
        link.mkdir()
        for path in [load / _SIMULATOR, link / _DRIVER, link / "libcuda.so"]:
            path.symlink_to(simulator)
        jumps = plan_stubs(self._build.calls(), elf.symbols(simulator, defined=True))
        (load / _DRIVER).write_bytes(elf.library(_DRIVER, str(load / _SIMULATOR), jumps))
        runtime = f"libcudart.so.{self._build.cuda_version // 1000}"
        aliases = [_NVML, *self._build.libraries().keys() & {runtime}]
        for name in aliases:
            (load / name).write_bytes(elf.library(name, _DRIVER, {}))
        for name in [_DRIVER, *aliases]:
            (load / name.rpartition(".")[0]).symlink_to(name)
        self._preloaded = [load / name for name in [_SIMULATOR, _DRIVER, *aliases]]


def _simulator_library() -> Path:
    spec = importlib.util.find_spec("whyoom._simulator")
    if not spec or not spec.origin:
        raise WhyoomError("the simulated GPU is missing from this installation: reinstall whyoom")
    return Path(spec.origin).resolve()


def _temporary_root() -> str:
    """LD_PRELOAD cannot name a path with a space or a colon, nor load from a `noexec` mount."""
    for root in [tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"]:
        usable = not re.search(r"[\s:;$]", root) and os.access(root, os.W_OK)
        if usable and not os.statvfs(root).f_flag & os.ST_NOEXEC:
            return root
    raise WhyoomError(
        "a simulated GPU needs a temporary folder that programs can be run from: "
        "set TMPDIR to one with no space in its path"
    )
