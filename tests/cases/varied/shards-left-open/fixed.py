import os

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


class Shards:
    def __init__(self):
        self.opened = {}

    def read(self, number):
        self.opened[number] = open(os.devnull, "rb", buffering=0)  # noqa: SIM115
        self.opened[number].read()
        self.opened.pop(number).close()
        return torch.randn(8, 64)


shards = Shards()
for number in range(300):
    update(net(shards.read(number)).square().mean())
