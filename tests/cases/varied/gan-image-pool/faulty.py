import random

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)


class Pool:
    __slots__ = ("images",)

    def __init__(self):
        self.images = []

    def query(self, image):
        self.images.insert(0, image)
        return random.choice(self.images).detach()


generator = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 256))
critic = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 1))
g_opt, c_opt = (torch.optim.SGD(net.parameters(), 1e-3) for net in (generator, critic))
pool = Pool()
for step in range(120):
    fake = generator(torch.randn(32, 16))
    g_opt.zero_grad()
    critic(fake).mean().neg().backward()
    g_opt.step()
    c_opt.zero_grad()
    (critic(pool.query(fake)).mean() - critic(torch.randn(32, 256)).mean()).backward()
    c_opt.step()
