import threading

import torch
from torch import nn

model = nn.Linear(128, 128).requires_grad_(False)
everyone, rollouts = threading.Barrier(40), {}


def act(number):
    rollouts[number] = torch.zeros(30, 16, 128)
    state = model(torch.ones(16, 128))
    everyone.wait()
    for step in range(30):
        state = model(state).tanh()
        rollouts[number][step] = state


actors = [threading.Thread(target=act, args=[number]) for number in range(40)]
for actor in actors:
    actor.start()
for actor in actors:
    actor.join()
