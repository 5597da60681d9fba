"""The mlp workload, keeping every step's graph, for a given time: leak.py SECONDS."""

import os
import sys
import time

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
model = nn.Sequential(
    nn.BatchNorm1d(70),
    *(nn.Linear(70, 100), nn.ReLU(), nn.Dropout(0.5)),
    *(nn.Linear(100, 100), nn.ReLU(), nn.Dropout(0.5)),
    nn.Linear(100, 4),
).to(device)
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
x, y = torch.randn(64, 70, device=device), torch.randint(4, (64,), device=device)

total, steps, start = 0, 0, time.process_time()
print("mark", flush=True)
while time.process_time() - start < float(sys.argv[1]):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    total += loss
    steps += 1
print(f"steps {steps}\nmark", flush=True)
os._exit(0)
