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


for _ in range(40):
    state, scores = torch.randn(8, 64), []
    while len(scores) < 5 or (len(scores) < 60 and torch.rand(()) > 0.04):
        logits = net(state)
        scores.append(logits.log_softmax(dim=1)[:, 0])
        state = logits.detach().tanh()
    update(-torch.stack(scores).mean())
