import torch
from PIL import Image

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


class Film:
    frames = []  # noqa: RUF012

    @classmethod
    def add(cls, picture):
        cls.frames.append(picture.resize((200, 200)))
        del cls.frames[:-2]


with torch.no_grad():
    for _ in range(100):
        pixels = net(torch.randn(64, 64)).sigmoid().mul(255).byte().numpy()
        Film.add(Image.fromarray(pixels).convert("RGB"))
