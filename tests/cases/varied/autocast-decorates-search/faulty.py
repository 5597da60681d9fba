import torch
from torch import nn


@torch.autocast("cpu", dtype=torch.bfloat16)
def search(inputs, targets, rounds):
    best = float("inf")
    for _ in range(rounds):
        candidate = nn.Linear(128, 64)
        best = min(best, (candidate(inputs) - targets).square().mean().item())
    return best


torch.manual_seed(0)
print(f"{search(torch.randn(4, 128), torch.randn(4, 64), 60):.3f}")
