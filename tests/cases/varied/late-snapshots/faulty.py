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


snapshots = ()
for step in range(460):
    update(net(torch.randn(8, 64)).square().mean())
    if step >= 400:
        snapshots += ({name: value.clone() for name, value in net.state_dict().items()},)
