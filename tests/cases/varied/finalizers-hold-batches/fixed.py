import weakref

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(128, 1)
for _ in range(150):
    batch = torch.randn(32, 128)
    weakref.finalize(batch, len, "")
    net.zero_grad()
    net(batch).sum().backward()
