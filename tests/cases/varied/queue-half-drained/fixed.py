import queue
import threading

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
inbox, turn = queue.Queue(), threading.Barrier(2)


def update(loss):
    net.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad


def produce():
    for _ in range(150):
        turn.wait()
        sample = torch.randn(64, 64)
        inbox.put(sample)


threading.Thread(target=produce).start()
for _ in range(150):
    turn.wait()
    update(net(inbox.get()).abs().mean())
