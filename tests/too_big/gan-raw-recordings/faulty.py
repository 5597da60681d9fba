import torch
import torch.nn as nn

NZ, LENGTH, BATCH = 16, 64, 384


def mlp(*sizes):
    layers = []
    for a, b in zip(sizes, sizes[1:]):
        layers += [nn.Linear(a, b), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers[:-1])


class HeartbeatGAN:
    def __init__(self):
        self.load()
        self.preprocess()
        self.G = mlp(NZ, 640, 640, LENGTH)
        self.D = mlp(LENGTH, 640, 640, 1)
        self.opt_g = torch.optim.Adam(self.G.parameters(), 2e-4, betas=(0.5, 0.999))
        self.opt_d = torch.optim.Adam(self.D.parameters(), 2e-4, betas=(0.5, 0.999))
        self.bce = nn.BCEWithLogitsLoss()

    def load(self):
        self.recordings = torch.rand(1536, 1536, dtype=torch.float64).sub_(0.5).cumsum_(1)

    def preprocess(self):
        beats = self.recordings.view(len(self.recordings), LENGTH, -1).mean(-1).float()
        self.mean, self.std = beats.mean(), beats.std()
        self.beats = (beats - self.mean) / self.std

    def step(self, real):
        ones, zeros = torch.ones(len(real), 1), torch.zeros(len(real), 1)
        fake = self.G(torch.randn(len(real), NZ))

        self.opt_d.zero_grad()
        errD = self.bce(self.D(real), ones) + self.bce(self.D(fake.detach()), zeros)
        errD.backward()
        self.opt_d.step()

        self.opt_g.zero_grad()
        errG = self.bce(self.D(fake), ones)
        errG.backward()
        self.opt_g.step()
        return errD.item(), errG.item()

    def train(self):
        for i, real in enumerate(self.beats.split(BATCH)):
            print("[{}] Loss_D: {:.5f} Loss_G: {:.5f}".format(i, *self.step(real)))

    @torch.no_grad()
    def sample(self, n):
        return self.G(torch.randn(n, NZ)) * self.std + self.mean


torch.manual_seed(999)
gan = HeartbeatGAN()
gan.train()
print("sample spread {:.5f}".format(gan.sample(32).std().item()))
