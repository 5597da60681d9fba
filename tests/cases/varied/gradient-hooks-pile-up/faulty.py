import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


def sparse_step(x):
    mask = (torch.rand(64, 64) > 0.001).float()
    net[0].weight.register_hook(lambda grad: grad * mask)
    update(net(x).square().mean())


for _ in range(80):
    sparse_step(torch.randn(8, 64))
