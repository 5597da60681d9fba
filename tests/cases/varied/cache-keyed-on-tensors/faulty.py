import functools

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


@functools.cache
def normalise(batch):
    return (batch - batch.mean()) / batch.std()


for _ in range(100):
    inputs = normalise(torch.randn(32, 64))
    update(net(inputs).square().mean())
