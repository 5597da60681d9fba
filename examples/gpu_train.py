"""A small language model that trains on a GPU. docs/ci.md keeps its memory within a budget."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--length", type=int, default=256)
length = parser.parse_args().length

model = nn.Sequential(
    nn.Embedding(32000, 512),
    *(nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(4)),
    nn.Linear(512, 32000),
).cuda()
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(3):
    tokens = torch.randint(32000, (16, length), device="cuda")
    logits = model(tokens)
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
