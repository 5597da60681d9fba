"""What comes from known values equals what the CPU computes, and no line is named."""

import threading

import torch
import torch.nn.functional as F
from torch import nn


def masks(device):
    tokens = (torch.arange(60).view(4, 15) % 7).to(device)
    mask = tokens != 0
    positions = (mask.cumsum(-1) - 1).masked_fill_(~mask, 1)
    rows = torch.empty(4, 15, 70_000, device=device)[:, :, :2]
    return positions, mask.float().mean(1), len(rows[mask]), bool(mask.all()), tokens[mask]


def shapes_from_values(device):
    labels = torch.tensor([3, 3, 1, 0, 1, 3], device=device)
    return (
        *labels.unique(return_inverse=True, return_counts=True),
        *labels.view(3, 2).unique(dim=0, return_counts=True),
        labels.unique_consecutive(),
        labels.bincount(),
        labels.nonzero(),
        labels.masked_select(labels > 1),
        labels.repeat_interleave(labels),
        F.one_hot(labels),
        torch.arange(labels.max().item(), device=device),
    )


def lengths(device):
    sizes = (torch.ones(3, 5, device=device).tril(1) > 0).sum(1)
    steps = torch.zeros(3, 5, 2, device=device)
    return nn.utils.rnn.pack_padded_sequence(steps, sizes.cpu(), True, False)[:3]


def python_numbers(device):
    small, half = torch.arange(4, device=device), torch.full((2,), 0.001, device=device).half()
    return (
        *(small * 0.5, small / 2, 7 - small, 2**small, small % 3, small.byte() + 255),
        *(half * 1e6, half[0] + 1, torch.where(small > 1, 1.5, 0), torch.isin(small, 2)),
    )


def views_and_writes(device):
    grid = torch.empty(4, 4, dtype=torch.long, device=device)
    grid[:, ::2] = 5
    left = grid[:, ::2].sum().item()
    grid[:, 1::2] = torch.arange(8).view(4, 2)
    grid.t()[0].mul_(2)
    grid[grid > 6] -= 1
    torch.add(grid, grid, out=grid)
    return left, grid, *grid.sort(dim=0, stable=True), torch.equal(grid, grid.t())


def a_long_mask(device):
    return int(torch.ones(8, 65536, dtype=torch.long).to(device).sum())


def round_trip(device):
    narrow = torch.ones(2).to(torch.float8_e5m2).to(device)
    return torch.arange(100_000.0).to(device).cpu(), narrow.cpu().float()


def no_kernel_on_the_cpu(device):
    return F.conv2d(*[torch.ones(1, 1, 3, 3, device=device)] * 2).shape


def gradients(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
    model(torch.ones(2, 4, device=device)).square().sum().backward()
    return [parameter.grad for parameter in model.parameters()]


def modes_and_threads(device):
    found = []
    with torch.inference_mode(), torch.autocast("cpu"), torch.device(device):
        found.append(torch.ones(3).cumsum(0).add_(1).tolist())
    found.append(torch.vmap(torch.dot)(*[torch.ones(2, 3, device=device)] * 2))
    thread = threading.Thread(target=lambda: found.append(torch.eye(3, device=device).trace()))
    thread.start()
    thread.join()
    return found


def random_numbers_of_the_host(device):
    torch.manual_seed(1)
    if device == "cuda":
        F.dropout(torch.rand(8, device=device), 0.5).bernoulli()
        torch.randperm(8, device=device)
    return torch.rand(3)


for check in [
    *(masks, shapes_from_values, lengths, python_numbers, views_and_writes, a_long_mask),
    *(round_trip, no_kernel_on_the_cpu, gradients, modes_and_threads, random_numbers_of_the_host),
]:
    torch.testing.assert_close(check("cuda"), check("cpu"), check_device=False)
    print(check.__name__)
