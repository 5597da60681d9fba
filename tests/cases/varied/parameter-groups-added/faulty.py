import torch
from torch import nn

torch.manual_seed(0)
decoder = nn.Linear(2048, 8).requires_grad_(False)
optimizer = torch.optim.Adam([torch.zeros(1, requires_grad=True)])
for image in torch.randn(40, 8):
    latent = torch.zeros(4, 2048, requires_grad=True)
    optimizer.add_param_group({"params": [latent]})
    for _ in range(5):
        optimizer.zero_grad()
        (decoder(latent) - image).square().mean().backward()
        optimizer.step()
