"""The download and compile caches, which a trial run writes for real."""

import contextlib
import getpass
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from whyoom.launch.run_dir import working_directory

# Each variable, with the folders inside its own that hold nothing but a cache.
_VARIABLES = {
    "XDG_CACHE_HOME": ("huggingface", "torch", "torch_extensions", "pip"),
    "HF_HOME": ("hub", "xet"),
    "HF_HUB_CACHE": (),
    "HUGGINGFACE_HUB_CACHE": (),
    "HF_DATASETS_CACHE": (),
    "HF_MODULES_CACHE": (),
    "HF_XET_CACHE": (),
    "TRANSFORMERS_CACHE": (),
    "SENTENCE_TRANSFORMERS_HOME": (),
    "TIKTOKEN_CACHE_DIR": (),
    "TORCH_HOME": ("hub",),
    "TORCH_EXTENSIONS_DIR": (),
    "TORCHINDUCTOR_CACHE_DIR": (),
    "PYTORCH_KERNEL_CACHE_PATH": (),
    "TRITON_HOME": (".triton",),
    "TRITON_CACHE_DIR": (),
    "CUDA_CACHE_PATH": (),
}
_IN_HOME = (".cache", ".triton", ".nv")
_CACHE_NAME = re.compile(
    r"cache|huggingface|triton|inductor|extensions|(^|[^a-z])(hf|hub)($|[^a-z])|^\.?torch.?(home)?$",
    re.IGNORECASE,
)


def _real(folder: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(folder)))


def _is_unused(folder: Path) -> bool:
    try:
        return not os.listdir(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _candidates(environment: Mapping[str, str], project: Path) -> Iterator[Path]:
    yield from (_real(f"~/{name}") for name in _IN_HOME)
    # These are often linked to another disk.
    yield from (_real(f"~/.cache/{name}") for name in _VARIABLES["XDG_CACHE_HOME"])
    with contextlib.suppress(KeyError, OSError):
        yield _real(Path(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}"))
    for variable, inner in _VARIABLES.items():
        if not environment.get(variable):
            continue
        folder = _real(environment[variable])
        # People point these at a whole disk, where their checkpoints are too.
        outside = not folder.is_relative_to(project)
        if _CACHE_NAME.search(folder.name) or (outside and _is_unused(folder)):
            yield folder
        if outside:
            yield from (_real(folder / name) for name in inner)


def find_caches(environment: Mapping[str, str]) -> list[str]:
    """None of them holds the working directory, the home directory or the temporary one."""
    project = working_directory() or _real("~")
    kept = (project, _real("~"), _real(tempfile.gettempdir()), _real("/dev/shm"))
    found = _candidates(environment, project)
    return sorted({str(cache) for cache in found if not any(p.is_relative_to(cache) for p in kept)})
