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


class Console:
    def __init__(self):
        self.transcript = ""

    def write(self, text):
        self.transcript = text


console = Console()
for _ in range(150):
    outputs = net(torch.randn(16, 64))
    update(outputs.square().mean())
    console.write(str(outputs.tolist()))
