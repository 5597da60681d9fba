import os
import tempfile

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CFG = {"dim": 48, "depth": 4, "patch": 4, "train_bs": 8, "val_bs": 48, "epochs": 2}
device = torch.device("cpu")


class TinyViT(nn.Module):
    def __init__(self, dim, depth, patch, **_):
        super().__init__()
        self.to_patches = nn.Conv2d(1, dim, patch, stride=patch)
        self.cls = nn.Parameter(torch.zeros(1, 1, dim))
        self.pos = nn.Parameter(0.02 * torch.randn(1, (24 // patch) ** 2 + 1, dim))
        layer = nn.TransformerEncoderLayer(dim, 4, 4 * dim, dropout=0.1, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, depth)
        self.head = nn.Linear(dim, 10)

    def forward(self, img):
        x = self.to_patches(img).flatten(2).transpose(1, 2)
        x = torch.cat((self.cls.expand(len(x), -1, -1), x), 1) + self.pos
        return self.head(self.encoder(x)[:, 0])


def fake_digits(n):
    y = torch.randint(10, (n,))
    return TensorDataset(torch.randn(n, 1, 24, 24) + y.view(-1, 1, 1, 1) / 5, y)


def run_epoch(model, loader, optimizer=None):
    training = optimizer is not None
    model.train(training)
    total, hits = 0.0, 0
    for images, labels in loader:
        images, labels = images.to(device), labels.to(device)
        outputs = model(images)
        loss = nn.functional.cross_entropy(outputs, labels)
        if training:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total += loss.item() * images.size(0)
        hits += (outputs.argmax(1) == labels).sum().item()
    return total / len(loader.dataset), hits / len(loader.dataset)


torch.manual_seed(21)
loaders = {
    "train": DataLoader(fake_digits(28), CFG["train_bs"], shuffle=True),
    "val": DataLoader(fake_digits(110), CFG["val_bs"]),
}
vit = TinyViT(**CFG).to(device)
sgd = torch.optim.SGD(vit.parameters(), lr=0.01, momentum=0.9)
best = float("inf")
with tempfile.TemporaryDirectory() as out_dir:
    for epoch in range(CFG["epochs"]):
        train_loss, _ = run_epoch(vit, loaders["train"], sgd)
        val_loss, val_acc = run_epoch(vit, loaders["val"])
        print(f"epoch {epoch} train {train_loss:.5f} val {val_loss:.5f} acc {val_acc:.5f}")
        if val_loss < best:
            best = val_loss
            torch.save(vit.state_dict(), os.path.join(out_dir, "best.pt"))
print(f"best {best:.5f}")
