import io
from collections import OrderedDict

import torch
from torch import nn


def drop_path(x, p, training):
    if p == 0.0 or not training:
        return x
    return x * x.new_empty(x.shape[0], 1, 1).bernoulli_(1 - p).div_(1 - p)


class Mlp(nn.Sequential):
    def __init__(self, dim, ratio):
        super().__init__(nn.Linear(dim, dim * ratio), nn.GELU(), nn.Linear(dim * ratio, dim))


class MixerBlock(nn.Module):
    def __init__(self, dim, tokens, p):
        super().__init__()
        self.norm1, self.mix_tokens = nn.LayerNorm(dim), Mlp(tokens, 2)
        self.norm2, self.mix_channels = nn.LayerNorm(dim), Mlp(dim, 4)
        self.p = p

    def forward(self, x):
        x = x + drop_path(self.mix_tokens(self.norm1(x).mT).mT, self.p, self.training)
        return x + drop_path(self.mix_channels(self.norm2(x)), self.p, self.training)


class Mixer(nn.Module):
    def __init__(self, dim=32, depths=(3, 4, 3), num_classes=10, drop_path_rate=0.2):
        super().__init__()
        self.stem = nn.Conv2d(3, dim, 4, 4)
        rates = iter(torch.linspace(0, drop_path_rate, sum(depths)).tolist())
        self.stages = nn.Sequential(OrderedDict(
            (f"stage{i}", nn.Sequential(*(MixerBlock(dim, 64, next(rates)) for _ in range(d))))
            for i, d in enumerate(depths)
        ))
        self.head = nn.Sequential(nn.BatchNorm1d(dim), nn.Linear(dim, num_classes))

    def forward_features(self, x):
        return self.stages(self.stem(x).flatten(2).mT)

    def forward(self, x):
        return self.head(self.forward_features(x).mean(1))


def mixup(x, y, num_classes=10):
    lam = torch.rand(()).item()
    y = nn.functional.one_hot(y, num_classes).float()
    return lam * x + (1 - lam) * x.flip(0), lam * y + (1 - lam) * y.flip(0)


def train_one_epoch(model, batches, optimizer):
    model.train()
    for idx, (samples, targets) in enumerate(batches):
        samples, targets = mixup(samples, targets)
        loss = torch.sum(-targets * model(samples).log_softmax(-1), dim=-1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"Train: [{idx}]  Loss: {loss.item():.5f}")


if __name__ == "__main__":
    torch.manual_seed(31)
    images, labels = torch.randn(140, 3, 32, 32), torch.randint(10, (140,))
    net = Mixer()
    train_one_epoch(net, zip(images.split(40), labels.split(40)), torch.optim.SGD(net.parameters(), 0.02, momentum=0.9))

    blob = io.BytesIO()
    torch.save(net.state_dict(), blob)
    blob.seek(0)
    restored = Mixer().eval()
    restored.load_state_dict(torch.load(blob))
    with torch.inference_mode():
        print(f"Restored: {nn.functional.cross_entropy(restored(images[:8]), labels[:8]):.5f}")
