import queue
import threading
import time

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(256, 256)
batches = queue.Queue()


def load():
    generator = torch.Generator().manual_seed(1)
    for _ in range(150):
        batches.put(torch.randn(64, 256, generator=generator))
    batches.put(None)


threading.Thread(target=load).start()
while (batch := batches.get()) is not None:
    loss = nn.functional.mse_loss(model(batch), batch)
    loss.backward()
    time.sleep(0.005)
print(f"{loss.item():.4f}")
