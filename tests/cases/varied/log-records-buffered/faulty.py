import logging
import logging.handlers

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
log = logging.getLogger("trainer")
log.setLevel(logging.INFO)
log.addHandler(logging.handlers.MemoryHandler(100_000, target=logging.NullHandler()))


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


for step in range(150):
    outputs = net(torch.randn(64, 64))
    spread = outputs.std(dim=0).log().mean()
    update(outputs.square().mean())
    log.info("step %d spread %.3f", step, spread)
