import torch

torch.manual_seed(0)
weights = [torch.randn(32, 32, requires_grad=True) for _ in range(120)]
for _ in range(10):
    x = torch.randn(256, 32)
    for weight in weights:
        x = (x @ weight).tanh()
    x.sum().backward()
