import numpy as np
import torch

torch.manual_seed(0)
model = torch.nn.Linear(1, 1).requires_grad_(False)
best, previous = [], np.zeros(8, np.float32)
for _ in range(300):
    scores = np.sort(-model(torch.randn(100_000, 1)).numpy().ravel())
    previous.resize(8, refcheck=False)
    best.append(previous)
    previous = scores
print(f"{np.mean(best):.3f}")
