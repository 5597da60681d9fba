import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64))
inputs, targets = torch.randn(512, 64), torch.randn(512, 64)
optimizer = torch.optim.LBFGS(net.parameters(), lr=0.1, max_iter=1)


def closure():
    optimizer.zero_grad()
    loss = (net(inputs) - targets).square().mean()
    loss.backward()
    return loss


for _ in range(60):
    optimizer.step(closure)
