import torch
from torch import nn


class Masked(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.mask = (torch.rand(64, 256) > 0.5).float()

    def forward(self, inputs):
        return self.layer(inputs) * self.mask


torch.manual_seed(0)
layer, inputs, total = nn.Linear(16, 256), torch.randn(64, 16), 0
for _ in range(40):
    model = Masked(layer)
    loss = model(inputs).abs().mean()
    loss.backward()
    total += loss.item()
print(f"{total:.3f}")
