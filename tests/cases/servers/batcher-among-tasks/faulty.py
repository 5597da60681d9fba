import asyncio

import torch
from torch import nn

model = nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 512)).requires_grad_(False)
served = []


async def batcher(waiting):
    while True:
        batch = [await waiting.get() for _ in range(4)]
        inputs = torch.stack([features for features, _ in batch])
        await asyncio.sleep(0)
        outputs = model(inputs)
        served.append(outputs)
        for row, (_, answer) in zip(outputs, batch, strict=True):
            answer.set_result(row.argmax().item())


async def client(waiting):
    for _ in range(30):
        answer = asyncio.get_running_loop().create_future()
        await waiting.put((torch.randn(128), answer))
        await answer


async def main():
    waiting = asyncio.Queue()
    task = asyncio.create_task(batcher(waiting))
    for _ in range(4):
        await asyncio.gather(*(client(waiting) for _ in range(4)))
    task.cancel()
    print(len(served), "batches")


asyncio.run(main())
