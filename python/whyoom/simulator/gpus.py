"""GPUs as people name them, and what the simulator needs to know of each."""

import re
from dataclasses import dataclass

from whyoom.errors import WhyoomError
from whyoom.sizes import parse_size

# What a process takes of a GPU by using it at all. It varies with the GPU and the driver.
CONTEXT_BYTES = 422 * 2**20

# By compute capability: the number of SMs, and the GB on the box of each version, smallest first.
_MODELS: dict[int, dict[str, tuple[int, tuple[int, ...]]]] = {
    60: {"P100": (56, (12, 16))},
    61: {
        "GTX 1060": (10, (3, 6)),
        "GTX 1070": (15, (8,)),
        "GTX 1080": (20, (8,)),
        "GTX 1080 Ti": (28, (11,)),
        "P40": (30, (24,)),
    },
    70: {"V100": (80, (16, 32))},
    75: {
        "GTX 1650": (14, (4,)),
        "GTX 1660": (22, (6,)),
        "RTX 2060": (30, (6, 12)),
        "RTX 2070": (36, (8,)),
        "RTX 2080": (46, (8,)),
        "RTX 2080 Ti": (68, (11,)),
        "T4": (40, (16,)),
    },
    80: {"A30": (56, (24,)), "A100": (108, (40, 80))},
    86: {
        "RTX 3050": (20, (4, 6, 8)),
        "RTX 3060": (28, (6, 8, 12)),
        "RTX 3060 Ti": (38, (8,)),
        "RTX 3070": (46, (8,)),
        "RTX 3070 Ti": (48, (8,)),
        "RTX 3080": (68, (10, 12)),
        "RTX 3080 Ti": (80, (12,)),
        "RTX 3090": (82, (24,)),
        "RTX 3090 Ti": (84, (24,)),
        "RTX A4000": (48, (16,)),
        "RTX A5000": (64, (24,)),
        "RTX A6000": (84, (48,)),
        "A10": (72, (24,)),
        "A10G": (80, (24,)),
        "A40": (84, (48,)),
    },
    89: {
        "RTX 4060": (24, (8,)),
        "RTX 4060 Ti": (34, (8, 16)),
        "RTX 4070": (46, (12,)),
        "RTX 4070 Ti": (60, (12,)),
        "RTX 4080": (76, (16,)),
        "RTX 4090": (128, (24,)),
        "RTX 6000 Ada": (142, (48,)),
        "L4": (58, (24,)),
        "L40": (142, (48,)),
        "L40S": (142, (48,)),
    },
    90: {"H100": (132, (80,)), "H200": (132, (141,))},
    100: {"B200": (148, (180,))},
    120: {
        "RTX 5060": (30, (8,)),
        "RTX 5060 Ti": (36, (8, 16)),
        "RTX 5070": (48, (12,)),
        "RTX 5070 Ti": (70, (16,)),
        "RTX 5080": (84, (16,)),
        "RTX 5090": (170, (32,)),
        "RTX PRO 5000": (110, (48, 72)),
        "RTX PRO 6000": (188, (96,)),
    },
}
_DESKTOP_DEFAULTS = {"GTX 1060": 6, "RTX 3050": 8, "RTX 3060": 12, "P100": 16}
# The driver keeps some memory, and error correction in GDDR takes a sixteenth more.
_USABLE = 0.975
_CORRECTED = {"P40", "T4", "A10", "A10G", "A40", "L4", "L40", "L40S"}
_USABLE_CORRECTED = 0.915
# The GiB that PyTorch's out-of-memory errors give for common GPUs. Drivers differ a little.
_REPORTED = {
    "T4 16GB": 14.56,
    "V100 16GB": 15.77,
    "V100 32GB": 31.73,
    "RTX 3090 24GB": 23.56,
    "RTX 4090 24GB": 23.52,
    "RTX 5090 32GB": 31.36,
    "RTX A6000 48GB": 47.40,
    "A40 48GB": 44.34,
    "L40S 48GB": 44.39,
    "A100 40GB": 39.38,
    "A100 80GB": 79.14,
    "H100 80GB": 79.11,
    "H200 141GB": 139.72,
    "B200 180GB": 178.35,
}
_FILLER = re.compile(r"nvidia|geforce|tesla|[rg]tx|sxm\d?|pcie|hbm\d?e?|[\s_-]")
_STATED_SIZE = re.compile(r"[\s_-](\d+)\s*gi?b?\b")
_COUNTED = re.compile(r"(\d{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*(\S.*)", re.IGNORECASE)
# PyTorch can use no more GPUs in one machine than this. Larger jobs have the usual 8 in each.
_MOST_IN_A_MACHINE = 16
_USUAL_IN_A_MACHINE = 8


@dataclass(frozen=True)
class Architecture:
    """What GPUs of one compute capability have in common. The L2 cache is the flagship's."""

    threads_per_sm: int
    blocks_per_sm: int
    shared_kib_per_block: int
    shared_kib_per_sm: int
    l2_cache_mib: int


_ARCHITECTURES = {
    60: Architecture(2048, 32, 48, 64, 4),
    61: Architecture(2048, 32, 48, 96, 3),
    70: Architecture(2048, 32, 96, 96, 6),
    75: Architecture(1024, 16, 64, 64, 4),
    80: Architecture(2048, 32, 163, 164, 40),
    86: Architecture(1536, 16, 99, 100, 6),
    89: Architecture(1536, 24, 99, 100, 72),
    90: Architecture(2048, 32, 227, 228, 50),
    100: Architecture(2048, 32, 227, 228, 126),
    120: Architecture(1536, 24, 99, 100, 96),
}


@dataclass(frozen=True)
class Gpu:
    """A model of GPU. One that is given only by its size has no name, and an RTX 3090's chip."""

    name: str | None
    capacity: int
    capability: int = 86
    sm_count: int = 82

    @property
    def generation(self) -> int:
        """The major compute capability, or 0 if the model is not known."""
        return self.capability // 10 if self.name else 0

    @property
    def total_memory(self) -> int:
        """The memory that CUDA reports. For most models only `capacity`, an estimate, is known."""
        reported = _REPORTED.get(self.name or "")
        return round(reported * 1024) * 2**20 if reported else self.capacity

    @property
    def architecture(self) -> Architecture:
        return _ARCHITECTURES[self.capability]


@dataclass(frozen=True)
class GpuSpec:
    """A number of GPUs of one model."""

    gpu: Gpu
    count: int = 1

    @property
    def per_machine(self) -> int:
        return self.count if self.count <= _MOST_IN_A_MACHINE else _USUAL_IN_A_MACHINE


def parse_gpu(text: str) -> Gpu:
    """Read a size, which is taken as it is, or a name such as `T4` or `NVIDIA A100-SXM4-80GB`."""
    lowered = text.lower()
    stated = _STATED_SIZE.search(lowered)
    wanted = _FILLER.sub("", _STATED_SIZE.sub("", lowered))
    for capability, models in _MODELS.items():
        for name, (sm_count, sizes) in models.items():
            if _FILLER.sub("", name.lower()) == wanted:
                size = int(stated[1]) if stated else _DESKTOP_DEFAULTS.get(name, sizes[0])
                if size not in sizes:
                    raise WhyoomError(f"no {name} of {size} GB is known: give a size, like 8GiB")
                usable = _USABLE_CORRECTED if name in _CORRECTED else _USABLE
                return Gpu(f"{name} {size}GB", int(size * usable * 2**30), capability, sm_count)
    # A bare number is a GPU that is not listed, never a count of bytes.
    if re.fullmatch(r"[\d.]+\s*([kmgt]i?b?|b|bytes?)", lowered.strip()):
        return Gpu(None, parse_size(text))
    raise WhyoomError(f"{text!r} is not a GPU that whyoom knows: give its memory, like 8GiB")


def parse_gpus(text: str) -> GpuSpec:
    """Read a GPU with an optional count in front, such as `8xH100` or `2 x 24GiB`."""
    counted = _COUNTED.fullmatch(text.strip())
    if not counted:
        return GpuSpec(parse_gpu(text))
    if not 1 <= int(counted[1]) <= 2**20:
        raise WhyoomError(f"{text!r} is not a usable number of GPUs: write it like 8xH100")
    return GpuSpec(parse_gpu(counted[2]), int(counted[1]))
