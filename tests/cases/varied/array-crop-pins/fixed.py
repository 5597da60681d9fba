import numpy as np
import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
previews = {}


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


for index in range(100):
    recording = np.random.default_rng(index).standard_normal((400, 64), dtype=np.float32)
    previews[f"clip-{index}"] = recording[0, :16].copy()
    update(net(torch.from_numpy(recording)).square().mean())
