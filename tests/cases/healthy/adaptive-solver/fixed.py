import torch
from torch import nn

torch.manual_seed(0)
field = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2))
optimizer = torch.optim.Adam(field.parameters(), lr=4e-3)


def solve(state, tolerance=2e-3):
    """Heun's method, with Euler's step as the estimate of its error."""
    time, step, steps = 0.0, 0.1, 0
    while time < 1:
        step = min(step, 1 - time)
        first = field(state)
        second = field(state + step * first)
        error = (step * (second - first) / 2).abs().max().item()
        if error < tolerance:
            state, time, steps = state + step * (first + second) / 2, time + step, steps + 1
        step *= min(2, 0.9 * (tolerance / max(error, 1e-9)) ** 0.5)
    return state, steps


start = torch.randn(256, 2)
target = 3 * start.flip(1) * torch.tensor([1.0, -1.0])
for iteration in range(50):
    end, steps = solve(start)
    optimizer.zero_grad()
    (end - target).square().mean().backward()
    optimizer.step()
    print(steps, end=" ")
