import torch
from torch import nn


class Sampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(65, 128), nn.SiLU(), nn.Linear(128, 64))

    @torch.no_grad()
    def sample(self, count, steps):
        x = torch.randn(count, 64)
        for t in reversed(range(steps)):
            noise = self.net(torch.cat([x, torch.full((count, 1), t / steps)], 1))
            x = x - 0.01 * noise + 0.01 * torch.randn_like(x)
        return x


torch.manual_seed(0)
print(Sampler().eval().sample(32, 250).shape)
