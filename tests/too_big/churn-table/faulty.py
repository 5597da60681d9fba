import argparse

import numpy as np
import torch
import torch.nn as nn


def load_table(rows, rng):
    numeric = rng.standard_normal((rows, 12)).astype("float32")
    plan = rng.integers(0, 20, rows)
    score = numeric[:, 0] - numeric[:, 1] * numeric[:, 2] + (plan % 3 == 0)
    return {"numeric": numeric, "plan": plan, "label": np.digitize(score, [0.8, 1.8])}


def iterate(table, batch_size, rng):
    order = rng.permutation(len(table["label"]))
    for lo in range(0, len(order), batch_size):
        yield {name: torch.from_numpy(column[order[lo:lo + batch_size]]) for name, column in table.items()}


class ChurnNet(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.plan = nn.Embedding(20, 4)
        self.fc = nn.Linear(16, hidden)
        self.head = nn.Linear(hidden, 3)

    def forward(self, batch):
        x = torch.cat([batch["numeric"], self.plan(batch["plan"])], 1)
        return self.head(nn.functional.gelu(self.fc(x)))


class AverageMeter:
    def __init__(self):
        self.sum = self.count = 0

    def update(self, value, n):
        self.sum += value * n
        self.count += n

    @property
    def avg(self):
        return self.sum / self.count


def run(args):
    torch.manual_seed(args.seed)
    rng = np.random.default_rng(args.seed)
    table = load_table(15000, rng)
    net = ChurnNet(args.hidden)
    criterion = nn.CrossEntropyLoss(weight=torch.tensor([0.5, 1.5, 3.0]))
    opt = torch.optim.SGD(net.parameters(), lr=args.lr, momentum=0.9, nesterov=True)
    sched = torch.optim.lr_scheduler.StepLR(opt, step_size=2, gamma=0.7)

    for epoch in range(args.epochs):
        losses, confidence = AverageMeter(), AverageMeter()
        for batch in iterate(table, args.batch_size, rng):
            target = batch["label"]
            opt.zero_grad()
            logits = net(batch)
            loss = criterion(logits, target)
            loss.backward()
            opt.step()
            sched.step()
            losses.update(loss.item(), len(target))
            confidence.update(logits.detach().softmax(1).gather(1, target[:, None]).mean().item(), len(target))
        print(f"[{epoch + 1}/{args.epochs}] loss {losses.avg:.5f} p(true class) {confidence.avg:.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=6144)
    parser.add_argument("--hidden", type=int, default=768)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--lr", type=float, default=0.02)
    parser.add_argument("--seed", type=int, default=5)
    run(parser.parse_args())
