"""An ordinary training loop. It prints its peaks, and last the scale that GradScaler reached."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())

    def forward(self, x):
        return x + self.layers(x)


model = nn.Sequential(Block(), Block(), nn.Flatten(), nn.Dropout(), nn.Linear(16 * 32 * 32, 10))
optimizer = torch.optim.AdamW(model.cuda().parameters())
scaler = torch.amp.GradScaler(init_scale=8.0, growth_interval=2)
for batch in (2, 64, 512, 3):
    images, labels = torch.randn(batch, 16, 32, 32).cuda(), torch.randint(10, (batch,)).cuda()
    with torch.autocast("cuda"):
        loss = F.cross_entropy(model(images), labels)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    text = f"loss {loss.item():.3f}"
    statistics = torch.cuda.memory_stats()
    print(
        [
            statistics[f"{kind}_bytes.all.{when}"]
            for kind in ("allocated", "reserved")
            for when in ("peak", "allocated")
        ]
    )
print(scaler.get_scale())
