import torch
from torch import nn

torch.manual_seed(0)
net = nn.LSTM(16, 32)


def update(loss, model=net):
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad


for _ in range(250):
    outputs, state = net(torch.randn(int(torch.randint(5, 200, ())), 8, 16))
    update(outputs.square().mean())
