"""A small classifier whose memory climbs for as long as it trains. Can you see why?"""

import torch
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Dropout(), nn.Linear(256, 8)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)


def train(steps: int) -> float:
    train_loss = 0
    for _ in range(steps):
        inputs = torch.randn(128, 64, device=device)
        loss = nn.functional.cross_entropy(model(inputs), inputs[:, :8].argmax(dim=1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        train_loss += loss
    return train_loss / steps


print(f"mean loss {train(400):.3f}")
