import torch
from torch import nn

torch.manual_seed(0)
embed, gate = nn.Linear(16, 128), nn.Linear(128, 128)


def score(inputs):
    hidden = embed(inputs)
    update = gate(hidden).tanh()
    hidden.add_(update)
    return hidden.mean().item()


print(f"{sum(score(torch.randn(64, 16)) for _ in range(60)):.3f}")
