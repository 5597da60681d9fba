import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64))


def update(loss, model=net):
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad


for _ in range(50):
    fast = dict(net.named_parameters())
    for _ in range(5):
        loss = torch.func.functional_call(net, fast, torch.randn(16, 64)).square().mean()
        grads = torch.autograd.grad(loss, list(fast.values()), create_graph=True)
        fast = {name: fast[name] - 0.1 * grad for name, grad in zip(fast, grads)}
    update(torch.func.functional_call(net, fast, torch.randn(16, 64)).square().mean())
