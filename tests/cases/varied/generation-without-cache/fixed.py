import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64))


@torch.no_grad()
def generate(tokens):
    for _ in range(60):
        tokens = torch.cat([tokens, net(tokens)[:, -1:]], dim=1)
    return tokens.sum().item()


print([generate(torch.randn(16, 4, 64)) for _ in range(3)])
