from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class State:
    observation: torch.Tensor
    previous: "State | None"


torch.manual_seed(0)
dynamics = nn.Linear(128, 128).requires_grad_(False)
state = State(torch.randn(32, 128), None)
for _ in range(200):
    state = State(dynamics(state.observation).tanh(), None)
