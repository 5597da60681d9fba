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


class Cached(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 480

    def __getitem__(self, index):
        if index not in self.cache:
            self.cache[index] = torch.randn(16, 64)
        return self.cache[index]


loader = torch.utils.data.DataLoader(Cached(), 8, shuffle=True)
for _ in range(2):
    for batch in loader:
        update(net(batch).square().mean())
