from typing import ClassVar

import torch
from torch import nn


class Batch:
    instances: ClassVar[set] = set()

    def __init__(self, size):
        self.inputs, self.targets = torch.randn(size, 64), torch.randn(size, 1)


torch.manual_seed(0)
net = nn.Linear(64, 1)
optimizer = torch.optim.RMSprop(net.parameters())
for epoch in range(5):
    for batch in map(Batch, [64] * 30):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(batch.inputs), batch.targets).backward()
        optimizer.step()
