from collections import namedtuple

import torch
from torch import nn

Row = namedtuple("Row", "step loss")
torch.manual_seed(0)
net = nn.Sequential(*(nn.Sequential(nn.Linear(32, 32), nn.ReLU()) for _ in range(5)))
optimizer = torch.optim.SGD(net.parameters(), 0.01)


def steps(count):
    for step in range(count):
        loss = net(torch.randn(16, 32)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield Row(step, loss)


log = ()
for row in steps(200):
    log += (row._replace(loss=row.loss.item()),)
