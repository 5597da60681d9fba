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


memory, losses = [], []
for step in range(300):
    sample = torch.randn(32, 64)
    if len(memory) < 150:
        memory.append(sample)
    else:
        memory[step % 150] = sample
    loss = net(memory[step % len(memory)]).square().mean()
    update(loss)
    losses.append({"step": step, "loss": loss.item(), "detached": loss.detach()})
