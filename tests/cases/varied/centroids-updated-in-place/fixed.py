import torch
from torch import nn

torch.manual_seed(0)
encoder, head = nn.Linear(64, 64), nn.Linear(64, 4)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], 0.01)
centroids = torch.zeros(4, 64)
for step in range(200):
    labels = torch.arange(32) % 4
    features = encoder(torch.randn(32, 64)).tanh()
    optimizer.zero_grad()
    nn.functional.cross_entropy(head(features), labels).backward()
    optimizer.step()
    for label in range(4):
        centroids[label] += 0.1 * features[labels == label].mean(0).detach()
