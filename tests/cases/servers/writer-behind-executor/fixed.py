import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 256)).requires_grad_(False)


def store(image):
    time.sleep(0.02)
    return round(image.abs().sum().item())


with ThreadPoolExecutor(max_workers=2) as pool:
    receipts = []
    for _ in range(120):
        image = model(torch.randn(64, 64))
        receipts.append(pool.submit(store, image))
        receipts[max(len(receipts) - 5, 0)].result()
print(sum(receipt.result() for receipt in receipts))
