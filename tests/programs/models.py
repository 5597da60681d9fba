"""Trains one of several models, on a GPU if there is one, and prints PyTorch's own peaks."""

import json
import sys

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(4000, 512)
        self.lstm = nn.LSTM(512, 512, num_layers=2, batch_first=True)
        self.head = nn.Linear(512, 4000)

    def forward(self, tokens):
        return self.head(self.lstm(self.embedding(tokens))[0]).flatten(0, 1)


def mlp(batch):
    layers = [layer for _ in range(8) for layer in (nn.Linear(2048, 2048), nn.ReLU())]
    return nn.Sequential(*layers), torch.optim.Adam, lambda: torch.randn(4 * batch, 2048)


def conv(batch):
    layers = []
    for before, after, stride in [(3, 32, 1), (32, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2)]:
        layers += [nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
    return model, torch.optim.SGD, lambda: torch.randn(2 * batch, 3, 96, 96)


def transformer(batch):
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4)
    model = nn.Sequential(nn.Embedding(1000, 256), encoder, nn.Linear(256, 1000), nn.Flatten(0, 1))
    return model, torch.optim.AdamW, lambda: torch.randint(1000, (batch, 192))


def lstm(batch):
    return Tagger(), torch.optim.Adam, lambda: torch.randint(4000, (batch, 128))


def inference(batch):
    model = nn.Sequential(nn.Linear(64, 2048), nn.GELU(), nn.LayerNorm(2048), nn.Linear(2048, 64))
    return model, None, lambda: torch.randn(640 * batch, 64)


def gpu_figures():
    signs = {"alloc": 1, "free_requested": -1}
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    changes = [signs.get(event["action"], 0) * event.get("size", 0) for event in trace]
    return {
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
        "last_step_mib": [round(change / 2**20, 2) for change in changes if abs(change) >= 2**20],
    }


def main(name, batch):
    model, make_optimizer, make_batch = globals()[name](int(batch))
    model.to(device)
    optimizer = make_optimizer and make_optimizer(model.parameters(), lr=1e-4)
    for step in range(4):
        if step == 3 and device == "cuda":
            torch.cuda.memory._record_memory_history(context=None)
        with torch.set_grad_enabled(bool(optimizer)):
            scores = model(make_batch().to(device))
        if optimizer:
            labels = torch.randint(10, scores.shape[:1]).to(device)
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, labels).backward()
            optimizer.step()
    if device == "cuda":
        print(json.dumps(gpu_figures()))


main(*sys.argv[1:])
