import types

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64))


def update(loss, model=net):
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad


trace = types.SimpleNamespace()
for step in range(90):
    update(net(torch.randn(8, 64)).square().mean())
    setattr(trace, f"grad_{step}", net[0].weight.grad)
