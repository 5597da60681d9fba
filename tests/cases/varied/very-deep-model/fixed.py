import torch
from torch import nn

torch.manual_seed(0)


class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList()
        for _ in range(150):
            self.blocks.append(nn.Linear(32, 32))

    def forward(self, x):
        for block in self.blocks:
            x = x + block(x).tanh()
        return x


net = Deep()


def update(loss, model=net):
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            weight -= 0.01 * weight.grad


for _ in range(12):
    update(net(torch.randn(256, 32)).square().mean() * 1e-4)
