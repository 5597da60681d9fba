"""Each kind of change, in the forms that people write, on real programs that do not fit."""

import textwrap

import pytest

from fitting import assert_made_to_fit

pytestmark = pytest.mark.slow

OPENING = """
import math
import torch
import torch.nn.functional as F
from torch import nn
torch.manual_seed(0)
def mlp(*widths):
    pairs = zip(widths, widths[1:])
    return nn.Sequential(*[m for a, b in pairs for m in (nn.Linear(a, b), nn.Tanh())][:-1])
def train(model, loss_of):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"{loss.item():.5f}")
"""

# By name: the limit in MiB, what the patch has in it, and the program.
PROGRAMS = {
    "evaluation with a graph": (
        14,
        "with torch.no_grad():",
        """
        model = mlp(8, *[256] * 12, 3)
        x = torch.randn(2048, 8)
        print(f"{model(x).argmax(1).float().mean().item():.5f}")
        """,
    ),
    "teacher within the loss": (
        14,
        "teacher_output = teacher(x)",
        """
        teacher, student = mlp(8, *[256] * 12, 3), mlp(8, 3)
        def loss_of():
            x = torch.randn(2048, 8)
            return F.mse_loss(student(x), teacher(x).detach())
        train(student, loss_of)
        """,
    ),
    "only a new head is trained": (
        12,
        "model[22].requires_grad_(True)",
        """
        model = mlp(*[384] * 12, 3)
        optimizer = torch.optim.SGD(model[22].parameters(), lr=0.1)
        for _ in range(3):
            model(torch.randn(2, 384)).square().mean().backward()
            optimizer.step()
            print(f"{model[22].weight.sum().item():.5f}")
        """,
    ),
    "masked attention in three dimensions": (
        10,
        "attn_mask=mask != 0 if mask is not None else None",
        """
        projection = nn.Linear(16, 48)
        def attend(q, k, v, mask=None):
            scores = torch.bmm(q, k.transpose(1, 2))
            scores /= math.sqrt(16)
            if mask is not None:
                scores = scores.masked_fill(mask == 0, -1e9)
            return torch.matmul(F.softmax(scores, dim=-1), v)
        causal = torch.ones(512, 512).tril()
        def loss_of():
            q, k, v = projection(torch.randn(16, 512, 16)).chunk(3, -1)
            return attend(q, k, v, causal).square().mean()
        train(projection, loss_of)
        """,
    ),
    "attention by einsum": (
        10,
        "scale=0.25",
        """
        projection = nn.Linear(16, 48)
        def loss_of():
            q, k, v = projection(torch.randn(2, 4, 768, 16)).chunk(3, -1)
            dots = torch.einsum("b h i d, b h j d -> b h i j", q, k) * 0.25
            out = torch.einsum("b h i j, b h j d -> b h i d", dots.softmax(-1), v)
            return out.square().mean()
        train(projection, loss_of)
        """,
    ),
    "nearest neighbours": (
        8,
        "queries.chunk(",
        """
        queries, bank = torch.randn(3000, 8), torch.randn(3000, 8)
        distances = torch.cdist(queries, bank)
        values, indices = distances.topk(3, largest=False)
        print(f"{values.mean().item():.5f} {indices.sum().item()}")
        """,
    ),
    "mean of a broadcast": (
        8,
        "x_part[:, None] - x[None]",
        """
        x = torch.randn(801, 16)
        difference = x[:, None] - x[None]
        kernel = torch.exp(-difference.square().sum(-1) / 16)
        print(f"{kernel.mean().item():.5f}")
        """,
    ),
    "ignored labels and a metric": (
        12,
        "!= criterion.ignore_index).sum()",
        """
        model = nn.Sequential(nn.Embedding(50, 16), mlp(16, 1024, 7))
        criterion = nn.CrossEntropyLoss(ignore_index=0)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for size in 64, 64, 13:
            batch = {"tokens": torch.randint(50, (size, 48)), "tags": torch.randint(7, (size, 48))}
            scores = model(batch["tokens"])
            loss = criterion(scores.transpose(1, 2), batch["tags"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"{loss.item():.5f} {(scores.argmax(-1) == batch['tags']).sum().item()}")
        """,
    ),
    "a loss that needs the whole batch": (
        14,
        "checkpoint(",
        """
        model = mlp(8, 8192, 8)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            x = torch.randn(256, 8)
            z = F.normalize(model(x), dim=1)
            loss = F.cross_entropy(z @ z.T, torch.arange(256))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            print(f"{loss.item():.5f}")
        """,
    ),
    "head within the model": (
        16,
        "return_hidden=True",
        """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed, self.drop = nn.Embedding(8000, 16), nn.Dropout(0.1)
            def forward(self, tokens):
                logits = self.drop(self.embed(tokens)) @ self.embed.weight.T
                return logits
        model = Model()
        def loss_of():
            tokens = torch.randint(8000, (2, 257))
            logits = model(tokens)[:, :-1]
            return F.cross_entropy(logits.reshape(-1, logits.size(-1)), tokens[:, 1:].reshape(-1))
        train(model, loss_of)
        """,
    ),
    "logits that nobody reads": (
        16,
        "logits = None if targets is not None else self.head(x)",
        """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed, self.head = nn.Embedding(8000, 16), nn.Linear(16, 8000)
            def forward(self, tokens, targets=None):
                x = self.embed(tokens)
                logits = self.head(x)
                loss = None
                if targets is not None:
                    loss = F.cross_entropy(logits.view(-1, logits.size(-1)), targets.view(-1))
                return logits, loss
        model = Model()
        train(model, lambda: model(*torch.randint(8000, (2, 1, 512)))[1])
        """,
    ),
    "layers that PyTorch calls": (
        28,
        "model.layers[:",
        """
        model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 512, batch_first=True), 10)
        train(model, lambda: model(torch.randn(8, 64, 32)).mean(1).square().sum())
        """,
    ),
    "a flat sequence with BatchNorm": (
        22,
        "checkpoint_keeping_buffers",
        """
        stage = lambda: [nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()]
        model = nn.Sequential(*[layer for _ in range(16) for layer in stage()])
        train(model, lambda: model(torch.randn(32, 8, 32, 32)).square().mean())
        print(f"{model[1].running_var.sum().item():.5f}")
        """,
    ),
    "a model that is done with": (
        14,
        "del first",
        """
        def main():
            first = mlp(*[512] * 9)
            targets = first(torch.randn(4, 512)).detach()
            second = mlp(*[512] * 6)
            train(second, lambda: F.mse_loss(second(torch.ones(4, 512)), targets))
        main()
        """,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_made_to_fit(tmp_path, name):
    limit, expected, program = PROGRAMS[name]
    fitted = assert_made_to_fit(tmp_path, OPENING + textwrap.dedent(program), f"{limit}MiB")
    assert expected in fitted.added, fitted.fix["patch"]
