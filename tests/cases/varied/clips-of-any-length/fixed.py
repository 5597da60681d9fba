import torch
from torch import nn

torch.manual_seed(0)
layers = [nn.Conv1d(16, 16, width, padding="same") for width in (3, 5, 7)]
model = nn.Sequential(*layers).eval()
loudest = 0
with torch.no_grad():
    for length in torch.randint(1000, 12000, (400,)).tolist():
        loudest = max(loudest, model(torch.randn(2, 16, length + -length % 2048)).max().item())
print(f"{loudest:.3f}")
