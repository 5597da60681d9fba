import json
from dataclasses import asdict, dataclass

import torch
from torch import nn


@dataclass(frozen=True)
class Params:
    n_items: int = 16000
    dim: int = 16
    max_len: int = 40
    sessions: int = 10
    temperature: float = 0.5


class NextItNet(nn.Module):
    def __init__(self, p: Params):
        super().__init__()
        self.p = p
        self.items = nn.Embedding(p.n_items, p.dim, padding_idx=0)
        nn.init.normal_(self.items.weight[1:], std=0.2)
        self.conv = nn.Conv1d(p.dim, p.dim, 3)
        self.norm = nn.LayerNorm(p.dim)

    def encode(self, clicks):
        e = self.items(clicks)
        context = self.conv(nn.functional.pad(e.permute(0, 2, 1), (2, 0))).permute(0, 2, 1)
        return self.norm(e + context.tanh())

    def calculate_loss(self, interaction):
        hidden = self.encode(interaction["clicks"])
        scores = torch.matmul(hidden, self.items.weight.t()) / self.p.temperature
        log_probs = torch.log_softmax(scores, dim=-1)
        nll = -log_probs.gather(-1, interaction["next"].unsqueeze(-1)).squeeze(-1)
        weights = interaction["valid"].float()
        return (nll * weights).sum() / weights.sum()


def session_stream(p: Params, count: int):
    rng = torch.Generator().manual_seed(77)
    for _ in range(count):
        walk = (torch.randint(1, 6, (p.sessions, p.max_len + 1), generator=rng).cumsum(1) * 61) % (p.n_items - 1) + 1
        valid = torch.arange(p.max_len) < torch.randint(25, p.max_len + 1, (p.sessions, 1), generator=rng)
        yield {"clicks": walk[:, :-1] * valid, "next": walk[:, 1:] * valid, "valid": valid}


class Runner:
    def __init__(self, p: Params):
        self.p, self.model = p, NextItNet(p)
        self.optimizer = torch.optim.Adagrad(self.model.parameters(), lr=0.05, initial_accumulator_value=0.01)

    def _update(self, interaction) -> float:
        self.optimizer.zero_grad()
        loss = self.model.calculate_loss(interaction)
        if torch.isnan(loss):
            raise ValueError("Training loss is nan")
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def run(self):
        return [round(self._update(interaction), 5) for interaction in session_stream(self.p, 4)]


if __name__ == "__main__":
    torch.manual_seed(2020)
    params = Params()
    print(json.dumps({"params": asdict(params), "losses": Runner(params).run()}))
