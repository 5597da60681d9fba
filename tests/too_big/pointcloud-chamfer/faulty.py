import logging
import sys

import torch
import torch.nn as nn

logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
log = logging.getLogger("pointae")


def chamfer(pc1, pc2):
    """pc1: (B, N, 3), pc2: (B, M, 3). Returns both directions."""
    dist = torch.sum((pc1[:, :, None, :] - pc2[:, None, :, :]) ** 2, -1)
    forward, _ = torch.min(dist, 2)
    backward, _ = torch.min(dist, 1)
    return forward.mean(), backward.mean()


class PointAE(nn.Module):
    def __init__(self, num_points):
        super(PointAE, self).__init__()
        self.conv1 = nn.Conv1d(3, 32, 1)
        self.conv2 = nn.Conv1d(32, 64, 1)
        self.bn1 = nn.BatchNorm1d(32)
        self.fc1 = nn.Linear(64, 128)
        self.fc2 = nn.Linear(128, num_points * 3)

    def forward(self, points):
        x = torch.relu(self.bn1(self.conv1(points.transpose(2, 1))))
        x = torch.max(self.conv2(x), 2)[0]
        return self.fc2(torch.relu(self.fc1(x))).view(points.size(0), -1, 3)


class Ellipsoids(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(21):
            yield nn.functional.normalize(torch.randn(512, 3), dim=1) * (0.4 + torch.rand(3))


def train(opt):
    torch.manual_seed(opt["manualSeed"])
    network = PointAE(opt["num_points"])
    optimizer = torch.optim.SGD(network.parameters(), lr=0.2)
    for i, points in enumerate(torch.utils.data.DataLoader(Ellipsoids(), batch_size=opt["batchSize"]), 0):
        optimizer.zero_grad()
        accuracy, completeness = chamfer(network(points), points)
        (accuracy + completeness).backward()
        optimizer.step()
        log.info("[%d] accuracy: %.5f completeness: %.5f", i, accuracy.item(), completeness.item())


train({"manualSeed": 13, "num_points": 480, "batchSize": 6})
