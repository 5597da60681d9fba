import sqlite3

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
database = sqlite3.connect(":memory:")
database.execute("create table vectors (slot integer primary key, data blob)")

for step in range(200):
    with torch.no_grad():
        data = net(torch.randn(160, 64)).numpy().tobytes()
    database.execute("replace into vectors values (?, ?)", (step, data))
