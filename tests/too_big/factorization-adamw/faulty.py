from types import SimpleNamespace

import torch

hp = SimpleNamespace(users=36000, items=30000, factors=48, steps=5, batch=512,
                     optimizer="AdamW", optimizer_args={"lr": 0.02, "eps": 1e-6})


class MatrixFactorization(torch.nn.Module):
    def __init__(self, users, items, factors):
        super().__init__()
        self.user = torch.nn.Embedding(users, factors)
        self.item = torch.nn.Embedding(items, factors)
        self.offset = torch.nn.Parameter(torch.tensor(2.5))
        for table in (self.user, self.item):
            torch.nn.init.normal_(table.weight, std=0.1)

    def forward(self, u, i):
        return (self.user(u) * self.item(i)).sum(-1) + self.offset


def create_optimizer(model, name, kwargs):
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return getattr(torch.optim, name)(groups, **kwargs)


def ratings(n):
    u = (torch.rand(n) ** 4 * (hp.users - 1)).long()
    i = (torch.rand(n) ** 4 * (hp.items - 1)).long()
    return u, i, ((u + i) % 5 + 1).float()


torch.manual_seed(17)
mf = MatrixFactorization(hp.users, hp.items, hp.factors)
optimizer = create_optimizer(mf, hp.optimizer, hp.optimizer_args)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, hp.steps)

for step in range(hp.steps):
    u, i, stars = ratings(hp.batch)
    mse = (mf(u, i) - stars).square().mean()
    mse.backward()
    optimizer.step()
    optimizer.zero_grad()
    schedule.step()
    print(f"step {step}  rmse {mse.item() ** 0.5:.5f}  lr {schedule.get_last_lr()[0]:.5f}")
print(f"most active user {mf.user.weight[0].norm().item():.5f}")
