import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


def smooth():
    window, result = [], None
    while True:
        window.append((yield result))
        result = sum(window[-3:]) / 3


smoother = smooth()
next(smoother)
for _ in range(110):
    outputs = net(torch.randn(40, 64))
    target = smoother.send(outputs.detach())
    update((outputs - target).square().mean())
