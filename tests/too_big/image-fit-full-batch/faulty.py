# %% Fit one picture with Fourier features (exported from a notebook)
import math

import torch

torch.manual_seed(6)
SIDE = 110

# %% the picture
axis = torch.linspace(0, 1, SIDE)
coords = torch.cartesian_prod(axis, axis)
radius = (coords - 0.5).norm(dim=1)
pixels = torch.stack([torch.cos(25 * radius), torch.sin(9 * coords[:, 0]), coords[:, 1]], dim=1) * 0.5 + 0.5

# %% the network
B = torch.randn(2, 16) * 3
hidden = torch.nn.Linear(32, 400)
rgb = torch.nn.Linear(400, 3)


def render(xy):
    phase = 2 * math.pi * xy @ B
    h = torch.sin(hidden(torch.cat([phase.sin(), phase.cos()], dim=-1)))
    return torch.sigmoid(rgb(h))


# %% fit
optim = torch.optim.Adam([*hidden.parameters(), *rgb.parameters()], lr=3e-3)
curve = []
for it in range(6):
    pred = render(coords)
    mse = ((pred - pixels) ** 2).mean()
    loss = mse + 1e-3 * rgb.weight.abs().sum()
    optim.zero_grad()
    loss.backward()
    optim.step()
    curve.append(-10 * math.log10(mse.item()))
    if it % 2 == 1:
        print("it", it, "loss", format(loss.item(), ".5f"), "psnr", format(curve[-1], ".5f"))

# %% look at it
picture = pred.detach().reshape(SIDE, SIDE, 3)
print("centre pixel", [round(v, 5) for v in picture[SIDE // 2, SIDE // 2].tolist()])
