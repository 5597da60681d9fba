import asyncio
import heapq
from types import SimpleNamespace

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
state = SimpleNamespace(hardest=[], served=0)


async def handle(request):
    await asyncio.sleep(0)
    with torch.no_grad():
        error = (net(request) - request).square().mean().item()
    state.served += 1
    heapq.heappush(state.hardest, (error, state.served, request))
    if len(state.hardest) > 5:
        heapq.heappop(state.hardest)


async def serve():
    for _ in range(130):
        await handle(torch.randn(50, 64))


asyncio.run(serve())
