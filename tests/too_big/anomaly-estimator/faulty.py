import numpy as np
import torch
from torch import nn


class _ConvAE(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv1d(channels, 48, 5, padding=2), nn.BatchNorm1d(48), nn.ELU(), nn.Conv1d(48, 4, 4, 2, 1))
        self.decoder = nn.Sequential(nn.ConvTranspose1d(4, 48, 4, 2, 1), nn.ELU(), nn.Conv1d(48, channels, 5, padding=2))

    def forward(self, x):
        code = self.encoder(x)
        return self.decoder(code), code


class AutoEncoderDetector:
    def __init__(self, batch_size=128, contamination=0.02, random_state=0):
        self.batch_size = batch_size
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X):
        torch.manual_seed(self.random_state)
        self.net_ = _ConvAE(X.shape[1])
        solver = torch.optim.SGD(self.net_.parameters(), lr=0.05, momentum=0.8)
        self.loss_curve_ = []
        for rows in torch.randperm(len(X)).split(self.batch_size):
            x = torch.as_tensor(X[rows.numpy()], dtype=torch.float32)
            solver.zero_grad()
            loss = nn.functional.smooth_l1_loss(self.net_(x)[0], x)
            loss.backward()
            solver.step()
            self.loss_curve_.append(float(loss.detach()))
        self.threshold_ = np.quantile(self.decision_function(X), 1 - self.contamination)
        return self

    def decision_function(self, X):
        self.net_.eval()
        with torch.no_grad():
            x = torch.as_tensor(X, dtype=torch.float32)
            reconstruction, code = self.net_(x)
            error = (reconstruction - x).abs().mean(dim=(1, 2))
            novelty = (code - code.mean(0)).flatten(1).norm(dim=1)
        return (error + 0.01 * novelty).numpy()


def vibration(n, rng):
    t = np.linspace(0, 6, 64)
    return np.sin(t * rng.uniform(1, 3, (n, 2, 1)) + rng.uniform(0, 6, (n, 2, 1))) + 0.05 * rng.standard_normal((n, 2, 64))


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    detector = AutoEncoderDetector().fit(vibration(450, rng))
    print("loss curve:", " ".join("%.5f" % v for v in detector.loss_curve_))
    week = vibration(2700, rng)
    week[::100, :, 20:30] += 3
    scores = detector.decision_function(week)
    print("threshold %.5f, mean score %.5f, faults %.5f" % (detector.threshold_, scores.mean(), scores[::100].mean()))
