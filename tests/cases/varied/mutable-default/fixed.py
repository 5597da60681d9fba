import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))


def features(x, taps=None):
    taps = taps or []
    for layer in net:
        x = layer(x)
        taps.append(x.detach())
    return taps[-3:]


scores = [float(features(torch.randn(16, 64))[1].mean()) for _ in range(90)]
print(len(scores))
