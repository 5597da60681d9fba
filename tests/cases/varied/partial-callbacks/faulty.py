from collections import defaultdict
from functools import partial

import torch
from torch import nn


class Bus:
    def __init__(self):
        self.callbacks = defaultdict(list)

    def on(self, event, callback):
        self.callbacks[event].append(callback)


def dump(batch, path):
    torch.save(batch, path)


torch.manual_seed(0)
net, bus = nn.Conv1d(4, 4, 3), Bus()
for step in range(150):
    batch = torch.randn(16, 4, 128)
    bus.on("crash", partial(dump, batch))
    net.zero_grad()
    net(batch).abs().mean().backward()
