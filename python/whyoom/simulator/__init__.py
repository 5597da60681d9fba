"""A simulated GPU, on which PyTorch's CUDA build runs without a real one."""

from whyoom.simulator.gpus import Gpu, GpuSpec, parse_gpu, parse_gpus
from whyoom.simulator.installation import has_cuda_build
from whyoom.simulator.ranks import OneRank, one_rank
from whyoom.simulator.simulation import Simulation

__all__ = [
    "Gpu",
    "GpuSpec",
    "OneRank",
    "Simulation",
    "has_cuda_build",
    "one_rank",
    "parse_gpu",
    "parse_gpus",
]
