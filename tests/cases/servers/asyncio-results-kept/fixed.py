import asyncio
import json

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(256, 64), nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64))
recent = []


async def embed(reader, writer):
    text = await reader.readline()
    ids = torch.tensor([list(text.ljust(64))])
    await asyncio.sleep(0.001 * (len(text) % 3))
    with torch.no_grad():
        vector = model(ids).mean(1)
    recent.append(vector)
    await asyncio.sleep(0)
    writer.write(json.dumps((vector * 2)[0, :4].tolist()).encode())
    writer.close()


async def client(port, name):
    for number in range(25):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"{name} {'x' * number}\n".encode())
        await reader.read()
        writer.close()


async def main():
    async with await asyncio.start_server(embed, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(client(port, name) for name in range(8)))
    print(len(recent), "requests")


asyncio.run(main())
