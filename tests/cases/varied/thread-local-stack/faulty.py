import contextlib
import threading

import torch
from torch import nn

local = threading.local()
local.stack = []


@contextlib.contextmanager
def conditioned_on(embedding):
    local.stack.append(embedding)
    yield


torch.manual_seed(0)
net = nn.Linear(128, 128)
for _ in range(150):
    with conditioned_on(torch.randn(32, 128)):
        net.zero_grad()
        net(local.stack[-1]).sum().backward()
