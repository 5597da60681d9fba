import asyncio

import torch
from torch import nn

model = nn.Linear(128, 256).requires_grad_(False)
running, sizes = set(), []


async def upload(link, features):
    async with link:
        await asyncio.sleep(0.004)
        sizes.append(features.numel())


async def main():
    link = asyncio.Lock()
    for _ in range(150):
        features = model(torch.randn(64, 128))
        running.add(task := asyncio.create_task(upload(link, features)))
        task.add_done_callback(running.discard)
        await asyncio.sleep(0)
    await asyncio.gather(*running)
    print(sum(sizes))


asyncio.run(main())
