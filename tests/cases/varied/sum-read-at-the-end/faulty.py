import os

import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.manual_seed(0)
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
model = torch.nn.Linear(32, 256)
for _ in range(60):
    features = model(torch.randn(32, 32))
    features.square().mean().backward()
    everyones = all_reduce(features.detach(), "sum", dist.group.WORLD)
print(f"{everyones.std().item():.3f}")
dist.destroy_process_group()
