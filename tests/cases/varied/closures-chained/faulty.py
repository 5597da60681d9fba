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


def chain(earlier, outputs):
    return lambda: (earlier(), outputs.mean())


report = tuple
for _ in range(90):
    outputs = net(torch.randn(64, 64))
    update(outputs.square().mean())
    report = chain(report, outputs.detach())
