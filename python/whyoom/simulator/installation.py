"""The installed PyTorch and its CUDA libraries, found without importing it."""

import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.simulator import elf

_CUDA_VERSION = re.compile(r"^cuda\b[^=\n]*= *['\"](\d+)\.(\d+)", re.MULTILINE)
_LIBRARY = re.compile(r"lib(cudart|cublas|cublasLt|cudnn|cufft|cusolver|cusparse|nccl)\.so\.\d+")
_DRIVER_CALL = re.compile(rb"(?<=\0)(?:cu|nvml)[A-Z]\w+(?=\0)")
OLDEST_CUDA = 12000


@dataclass(frozen=True)
class CudaBuild:
    """A PyTorch that was built for CUDA. Version 12.8 is 12080."""

    folder: Path
    cuda_version: int

    def libraries(self) -> dict[str, Path]:
        """NVIDIA's libraries by file name, wherever pip, conda or a container puts them."""
        folders = [
            *sorted(self.folder.parent.glob("nvidia/*/lib")),
            self.folder / "lib",
            Path(sys.prefix, "lib"),
        ]
        if not any(self.folder.parent.glob("nvidia/*/lib/libcudart.so.*")):
            folders.append(Path("/usr/local/cuda/lib64"))
        return {
            path.name: path
            for folder in reversed(folders)
            for path in folder.glob("lib*.so.*")
            if _LIBRARY.fullmatch(path.name) and path.exists()
        }

    def calls(self) -> set[str]:
        """Every name that PyTorch, or an extension beside it, could ask a CUDA library for."""
        names: set[str] = set()
        for path in self.folder.glob("lib/*.so"):
            names |= elf.symbols(path, defined=False)
        libraries = self.libraries()
        for path in libraries.values():
            names |= elf.symbols(path, defined=True)
        # There may be no driver to read. These two look its calls up by name, so they hold them.
        runtimes = [path for name, path in libraries.items() if name.startswith("libcudart")]
        for path in [*runtimes, *self.folder.glob("lib/libc10_cuda.so")]:
            for call in _DRIVER_CALL.findall(path.read_bytes()):
                names |= {call.decode(), call.decode().removesuffix("_v2") + "_v2"}
        return names


def find_cuda_build() -> CudaBuild | None:
    """The PyTorch that this Python would import, if it was built for CUDA."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        return None
    folder = Path(spec.origin).parent
    try:
        version = _CUDA_VERSION.search((folder / "version.py").read_text(encoding="utf-8"))
    except OSError:
        return None
    return CudaBuild(folder, int(version[1]) * 1000 + int(version[2]) * 10) if version else None


def has_cuda_build() -> bool:
    """Whether the installed PyTorch can run on a simulated GPU."""
    build = find_cuda_build()
    return build is not None and build.cuda_version >= OLDEST_CUDA


def usable_build() -> CudaBuild:
    build = find_cuda_build()
    if not build or build.cuda_version < OLDEST_CUDA:
        raise WhyoomError(
            "a simulated GPU needs a PyTorch that was built for CUDA 12 or later, though no GPU: "
            "on Linux, `pip install torch` gives one"
        )
    return build
