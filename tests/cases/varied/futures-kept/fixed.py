from concurrent.futures import ThreadPoolExecutor

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


class Renderer:
    def __init__(self):
        self.pool = ThreadPoolExecutor(1)
        self.pending = set()

    def submit(self, image):
        future = self.pool.submit(torch.sigmoid, image)
        self.pending.add(future)
        future.add_done_callback(self.pending.discard)
        return future


renderer = Renderer()
with torch.inference_mode():
    for _ in range(120):
        renderer.submit(net(torch.randn(96, 64))).result()
