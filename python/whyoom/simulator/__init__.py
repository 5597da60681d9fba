"""A simulated GPU, on which PyTorch's CUDA build runs without a real one."""
