import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
shadow = {name: weight.detach().clone() for name, weight in net.named_parameters()}


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


def average(decay=0.99):
    for name, weight in net.named_parameters():
        shadow[name] = decay * shadow[name] + (1 - decay) * weight


step = 0
while step < 200:
    update(net(torch.randn(16, 64)).square().mean())
    average()
    step += 1
