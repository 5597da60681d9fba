import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(*(nn.Sequential(nn.Linear(32, 32), nn.GELU()) for _ in range(5)))


def step(batch):
    net.zero_grad()
    loss = net(batch).square().mean()
    loss.backward()
    return loss


losses = [step(batch).item() for batch in torch.randn(250, 8, 32)]
