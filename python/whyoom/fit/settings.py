"""The variables that set up PyTorch's allocator and cuBLAS's workspaces."""

import re
from collections.abc import Mapping

from whyoom.fit.answer import Allocator

# The first that is set wins.
_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_BANDS = 16
_LEAST_SPLIT_MIB = 20
_LEAST_SEGMENT_MIB = 10


def _size(settings: str, option: str, least_mib: int) -> int:
    values = re.findall(rf"\b{option}:([0-9]{{1,9}})", settings)
    return max(int(values[-1]), least_mib) << 20 if values else 0


def _divisions(settings: str) -> list[int]:
    """One number for each power of two from 1 MiB on, or none."""
    option = re.search(r"roundup_power2_divisions:(?:([0-9]{1,9})|\[(.*?)\])", settings)
    if not option:
        return []
    if option[1]:
        return [int(option[1])] * _BANDS
    divisions, band = [0] * _BANDS, -1
    for start, count in re.findall(r"(>|[0-9]{1,9}):([0-9]{1,9})", option[2]):
        if start == ">":
            covered = range(band + 1, _BANDS)
        else:
            last = min(max(int(start).bit_length() - 1, 0), _BANDS - 1)
            covered, band = range(0 if band < 0 else last, last + 1), last
        for each in covered:
            divisions[each] = int(count)
    return divisions


def read_allocator(environment: Mapping[str, str]) -> Allocator:
    """A size that is not set is 0."""
    settings = next(filter(None, map(environment.get, _VARIABLES)), "").replace(" ", "")
    return {
        "expandable": "expandable_segments:True" in settings,
        "max_split_size": _size(settings, "max_split_size_mb", _LEAST_SPLIT_MIB),
        "large_segment_size": _size(settings, "large_segment_size_mb", _LEAST_SEGMENT_MIB),
        "max_non_split_rounding": _size(settings, "max_non_split_rounding_mb", _LEAST_SPLIT_MIB),
        "divisions": _divisions(settings),
    }


def read_workspace(environment: Mapping[str, str]) -> int:
    """The bytes of a cuBLAS workspace, or -1 if they are left to PyTorch."""
    pairs = re.findall(
        r":([0-9]{1,7}):([0-9]{1,4})", environment.get("CUBLAS_WORKSPACE_CONFIG", "")
    )
    return sum(int(kib) * int(count) for kib, count in pairs) << 10 if pairs else -1
