import torch


class Centre(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.zeros(64))

    def forward(self, x):
        self.centre.lerp_(x.square().mean(dim=0), 0.1)
        return x - x.mean(dim=0)


net = torch.nn.Sequential(torch.nn.Linear(64, 64), Centre(), torch.nn.Linear(64, 1))


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


for _ in range(3):
    for _ in range(30):
        update(net(torch.randn(64, 64)).square().mean())
