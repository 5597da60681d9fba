"""Trains, computes in Python, sleeps, forks workers and leaks, and prints a digest of each epoch.
It stops when its input closes, or after the number of epochs that it is given, without sleeping."""

import ctypes
import hashlib
import itertools
import select
import sys
import threading

import torch
from torch.utils.data import DataLoader, TensorDataset

# Where Yama lets only a process's ancestors trace it, this lets the others of its user.
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
torch.manual_seed(0)
epochs = int(sys.argv[1]) if sys.argv[1:] else None
model = torch.nn.Sequential(torch.nn.Linear(128, 256), torch.nn.GELU(), torch.nn.Linear(256, 128))
data = TensorDataset(torch.randn(4096, 128))
kept = []


def evaluate(batch, digest):
    with torch.no_grad():
        digest.update(model(batch).numpy().tobytes())


for epoch in itertools.islice(itertools.count(), epochs):
    digest = hashlib.sha256()
    for (batch,) in DataLoader(data, 64, shuffle=True, num_workers=int(epoch % 4 == 0)):
        outputs = model(batch)
        (outputs - batch).square().mean().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.01 * parameter.grad
        model.zero_grad()
        kept.append(outputs.detach().clone())
        digest.update(repr(sum(n**0.5 for n in range(2000))).encode())
        if not epochs:
            select.select([], [], [], 0.005)
    helper = threading.Thread(target=evaluate, args=(torch.cat(kept), digest))
    helper.start()
    helper.join()
    if epoch % 8 == 7:
        kept.clear()
    print(epoch, digest.hexdigest(), flush=True)
    if not epochs and select.select([sys.stdin], [], [], 0)[0]:
        break
