"""GPUs as people name them."""

import re
from dataclasses import dataclass

from whyoom.errors import WhyoomError
from whyoom.sizes import parse_size

# By major compute capability: the GB on the box of each version, the smallest first.
_SIZES: dict[int, dict[str, tuple[int, ...]]] = {
    6: {
        "GTX 1060": (3, 6),
        "GTX 1070": (8,),
        "GTX 1080": (8,),
        "GTX 1080 Ti": (11,),
        "P100": (12, 16),
        "P40": (24,),
    },
    7: {
        "GTX 1650": (4,),
        "GTX 1660": (6,),
        "RTX 2060": (6, 12),
        "RTX 2070": (8,),
        "RTX 2080": (8,),
        "RTX 2080 Ti": (11,),
        "T4": (16,),
        "V100": (16, 32),
    },
    8: {
        "RTX 3050": (4, 6, 8),
        "RTX 3060": (6, 8, 12),
        "RTX 3060 Ti": (8,),
        "RTX 3070": (8,),
        "RTX 3070 Ti": (8,),
        "RTX 3080": (10, 12),
        "RTX 3080 Ti": (12,),
        "RTX 3090": (24,),
        "RTX 3090 Ti": (24,),
        "RTX 4060": (8,),
        "RTX 4060 Ti": (8, 16),
        "RTX 4070": (12,),
        "RTX 4070 Ti": (12,),
        "RTX 4080": (16,),
        "RTX 4090": (24,),
        "RTX A4000": (16,),
        "RTX A5000": (24,),
        "RTX A6000": (48,),
        "RTX 6000 Ada": (48,),
        "A10": (24,),
        "A10G": (24,),
        "A30": (24,),
        "A40": (48,),
        "A100": (40, 80),
        "L4": (24,),
        "L40": (48,),
        "L40S": (48,),
    },
    9: {"H100": (80,), "H200": (141,)},
    10: {"B200": (180,)},
    12: {
        "RTX 5060": (8,),
        "RTX 5060 Ti": (8, 16),
        "RTX 5070": (12,),
        "RTX 5070 Ti": (16,),
        "RTX 5080": (16,),
        "RTX 5090": (32,),
    },
}
_DESKTOP_DEFAULTS = {"GTX 1060": 6, "RTX 3050": 8, "RTX 3060": 12, "P100": 16}
# The driver keeps some memory, and error correction in GDDR takes a sixteenth more.
_USABLE = 0.975
_CORRECTED = {"P40", "T4", "A10", "A10G", "A40", "L4", "L40", "L40S"}
_USABLE_CORRECTED = 0.915
_FILLER = re.compile(r"nvidia|geforce|tesla|[rg]tx|sxm\d?|pcie|hbm\d?e?|[\s_-]")
_STATED_SIZE = re.compile(r"[\s_-](\d+)\s*gi?b?\b")


@dataclass(frozen=True)
class Gpu:
    name: str | None
    capacity: int
    generation: int = 0


def parse_gpu(text: str) -> Gpu:
    """Read a size, which is taken as it is, or a name such as `T4` or `NVIDIA A100-SXM4-80GB`."""
    lowered = text.lower()
    stated = _STATED_SIZE.search(lowered)
    wanted = _FILLER.sub("", _STATED_SIZE.sub("", lowered))
    for generation, gpus in _SIZES.items():
        for name, sizes in gpus.items():
            if _FILLER.sub("", name.lower()) == wanted:
                size = int(stated[1]) if stated else _DESKTOP_DEFAULTS.get(name, sizes[0])
                if size not in sizes:
                    raise WhyoomError(f"no {name} of {size} GB is known: give a size, like 8GiB")
                usable = _USABLE_CORRECTED if name in _CORRECTED else _USABLE
                return Gpu(f"{name} {size}GB", int(size * usable * 2**30), generation)
    # A bare number is a GPU that is not listed, never a count of bytes.
    if re.fullmatch(r"[\d.]+\s*([kmgt]i?b?|b|bytes?)", lowered.strip()):
        return Gpu(None, parse_size(text))
    raise WhyoomError(f"{text!r} is not a GPU that whyoom knows: give its memory, like 8GiB")
