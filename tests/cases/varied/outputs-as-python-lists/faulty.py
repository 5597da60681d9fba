import torch
from torch import nn

torch.manual_seed(0)
net, records = nn.Linear(32, 50), {}
for step in range(200):
    logits = net(torch.randn(16, 32))
    net.zero_grad()
    logits.logsumexp(1).mean().backward()
    records[f"step {step}"] = {"logits": logits.tolist()}
