import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 10))


def attack(images, labels, steps):
    adversarial = images.clone().requires_grad_()
    for _ in range(steps):
        loss = nn.functional.cross_entropy(net(adversarial), labels)
        (gradient,) = torch.autograd.grad(loss, adversarial)
        moved = (adversarial + 0.01 * gradient.sign()).clamp(0, 1)
        adversarial = moved
    return adversarial


attack(torch.rand(32, 256), torch.randint(10, (32,)), 150)
