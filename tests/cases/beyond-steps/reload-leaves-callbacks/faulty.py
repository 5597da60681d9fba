import torch
from torch import nn

torch.manual_seed(0)
inputs, labels = torch.randn(256, 64), torch.randint(4, (256,))


def build(width=256):
    return nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 256), nn.Linear(256, 4))


def fit(model, optimizer):
    for x, y in zip(inputs.split(32), labels.split(32)):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
    return loss.item()


class Service:
    def __init__(self):
        self.callbacks = []

    def reload(self):
        self.model = build().eval()
        self.callbacks.append(self.model.zero_grad)


service = Service()
for version in range(4):
    service.reload()
    with torch.no_grad():
        for batch in inputs.split(32):
            service.model(batch)
