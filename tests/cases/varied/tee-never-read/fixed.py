import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(64, 1)
source = (torch.randn(64, 64) for _ in range(200))
batches = source
for batch in batches:
    net.zero_grad()
    net(batch).square().mean().backward()
