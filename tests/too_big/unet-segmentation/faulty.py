"""Binary segmentation of blobs with a small U-Net."""
from dataclasses import dataclass

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset


@dataclass
class Config:
    size: int = 48
    base: int = 8
    batch_size: int = 20
    lr: float = 0.02
    seed: int = 11


class Blobs(Dataset):
    def __init__(self, n, size, offset=0):
        self.n, self.size, self.offset = n, size, offset

    def __len__(self):
        return self.n

    def __getitem__(self, i):
        g = torch.Generator().manual_seed(self.offset + i)
        field = F.interpolate(torch.randn(1, 1, 5, 5, generator=g), size=self.size, mode="bilinear")[0]
        return {"image": field + 0.3 * torch.randn(field.shape, generator=g), "mask": (field > 0.3).float()}


class DoubleConv(nn.Module):
    def __init__(self, cin, cout):
        super().__init__()
        self.conv1 = nn.Conv2d(cin, cout, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(cout)
        self.conv2 = nn.Conv2d(cout, cout, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(cout)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        x = self.drop(F.silu(self.bn1(self.conv1(x))))
        return F.silu(self.bn2(self.conv2(x)))


class UNet(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.enc1 = DoubleConv(1, c)
        self.enc2 = DoubleConv(c, 2 * c)
        self.middle = DoubleConv(2 * c, 4 * c)
        self.up2 = nn.ConvTranspose2d(4 * c, 2 * c, 2, stride=2)
        self.dec2 = DoubleConv(4 * c, 2 * c)
        self.up1 = nn.ConvTranspose2d(2 * c, c, 2, stride=2)
        self.dec1 = DoubleConv(2 * c, c)
        self.out = nn.Conv2d(c, 1, 1)

    def forward(self, x):
        e1 = self.enc1(x)
        e2 = self.enc2(F.max_pool2d(e1, 2))
        m = self.middle(F.max_pool2d(e2, 2))
        d2 = self.dec2(torch.cat([self.up2(m), e2], dim=1))
        d1 = self.dec1(torch.cat([self.up1(d2), e1], dim=1))
        return self.out(d1)


def dice(prob, mask):
    return (2 * (prob * mask).sum() + 1) / (prob.sum() + mask.sum() + 1)


class Trainer:
    def __init__(self, cfg):
        self.net = UNet(cfg.base)
        self.opt = torch.optim.SGD(self.net.parameters(), lr=cfg.lr, momentum=0.9)
        self.train_loader = DataLoader(Blobs(72, cfg.size), batch_size=cfg.batch_size, shuffle=True)
        self.val_loader = DataLoader(Blobs(12, cfg.size, offset=1000), batch_size=6)

    def fit(self):
        self.net.train()
        for it, batch in enumerate(self.train_loader):
            self.opt.zero_grad()
            logits = self.net(batch["image"])
            loss = F.binary_cross_entropy_with_logits(logits, batch["mask"]) + 1 - dice(logits.sigmoid(), batch["mask"])
            loss.backward()
            self.opt.step()
            print(f"iter {it}: loss={loss.item():.5f}")

    @torch.no_grad()
    def validate(self):
        self.net.eval()
        scores = [dice(self.net(b["image"]).sigmoid(), b["mask"]).item() for b in self.val_loader]
        return sum(scores) / len(scores)


if __name__ == "__main__":
    cfg = Config()
    torch.manual_seed(cfg.seed)
    trainer = Trainer(cfg)
    trainer.fit()
    print(f"soft dice {trainer.validate():.5f}")
    print(f"bn variance {trainer.net.dec1.bn2.running_var.mean():.5f}")
