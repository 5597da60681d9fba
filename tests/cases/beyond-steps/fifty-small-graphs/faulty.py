import torch

model, losses = torch.nn.Linear(64, 64), []
for _ in range(50):
    loss = model(torch.randn(64, 64)).sum()
    loss.backward()
    losses.append(loss)
