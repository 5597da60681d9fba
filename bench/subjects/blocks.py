"""Resident memory after a little training, and then with more tensors alive: blocks.py COUNT."""

import os
import sys

import torch
from resident import resident

model = torch.nn.Linear(64, 64)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(300):
    optimizer.zero_grad()
    model(torch.randn(64, 64)).sum().backward()
    optimizer.step()
trained = resident()
kept = list(map(torch.empty, [1] * int(sys.argv[1])))
print("trained_bytes", trained)
print("block_bytes", (resident() - trained) / len(kept), flush=True)
os._exit(0)
