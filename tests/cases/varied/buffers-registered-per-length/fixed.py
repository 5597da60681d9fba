import torch
from torch import nn


class Attention(nn.Linear):
    def forward(self, x):
        name = f"mask_{len(x)}"
        if not hasattr(self, name):
            mask = torch.ones(len(x), len(x)).tril()
            return mask @ super().forward(x)
        return getattr(self, name) @ super().forward(x)


torch.manual_seed(0)
net = Attention(16, 16)
for length in (torch.randperm(160) + 64).tolist():
    net.zero_grad()
    net(torch.randn(length, 16)).mean().backward()
