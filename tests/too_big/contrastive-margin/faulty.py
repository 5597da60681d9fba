import torch
import torch.nn.functional as F
from torch import Tensor, nn


class AllPairsContrastiveLoss(nn.Module):
    """Hadsell et al., over every pair in the batch."""

    def __init__(self, margin: float = 1.2) -> None:
        super().__init__()
        self.margin = margin

    @staticmethod
    def squared_distances(z: Tensor) -> Tensor:
        diff = z.unsqueeze(1) - z.unsqueeze(0)
        return diff.pow(2).sum(dim=-1)

    def forward(self, z: Tensor, ids: Tensor) -> tuple[Tensor, dict[str, float]]:
        d2 = self.squared_distances(z)
        same = ids[:, None].eq(ids[None, :])
        positive = same & ~torch.eye(len(ids), dtype=torch.bool)
        pull = d2[positive].mean()
        push = F.relu(self.margin - d2[~same].clamp_min(1e-9).sqrt()).pow(2).mean()
        return pull + push, {"pull": pull.item(), "push": push.item()}


class SpeakerSampler:
    def __init__(self, speakers: int, utterances: int) -> None:
        self.voices = torch.randn(200, 40)
        self.speakers, self.utterances = speakers, utterances

    def __call__(self) -> tuple[Tensor, Tensor]:
        ids = torch.randperm(200)[: self.speakers].repeat_interleave(self.utterances)
        return self.voices[ids] + 0.7 * torch.randn(len(ids), 40), ids


def build_encoder() -> nn.Module:
    return nn.Sequential(
        nn.Linear(40, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Dropout(0.1),
        nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU(),
        nn.Linear(512, 64),
    )


def main() -> None:
    torch.manual_seed(8)
    sample = SpeakerSampler(speakers=64, utterances=4)
    encoder, objective = build_encoder(), AllPairsContrastiveLoss()
    optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1, momentum=0.9)
    for step in range(5):
        features, ids = sample()
        loss, parts = objective(F.normalize(encoder(features), dim=1), ids)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, f"total={loss.item():.5f}", *(f"{k}={v:.5f}" for k, v in parts.items()))


if __name__ == "__main__":
    main()
