import numpy as np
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


for step in range(100):
    outputs = net(torch.randn(64, 64))
    update(outputs.square().mean())
    if step == 0:
        table = outputs.detach().numpy().copy()
    else:
        table = np.concatenate([table[-64:], outputs.detach().numpy()])
