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


features = []
with torch.no_grad():
    for _ in range(120):
        features.append(net(torch.randn(64, 64)))
probe = nn.Linear(64, 1)
for batch in features:
    update(probe(batch).square().mean(), probe)
guesses = []
with torch.no_grad():
    for batch in features:
        guesses.append(probe(batch) > 0)
