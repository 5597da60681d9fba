"""A simulated GPU, on which PyTorch's CUDA build runs without a real one."""

from whyoom.simulator.gpus import Gpu, GpuSpec, parse_gpu, parse_gpus
from whyoom.simulator.installation import has_cuda_build
from whyoom.simulator.simulation import Simulation

__all__ = ["Gpu", "GpuSpec", "Simulation", "has_cuda_build", "parse_gpu", "parse_gpus"]
