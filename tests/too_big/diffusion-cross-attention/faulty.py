import torch
import torch.nn.functional as F
from torch import einsum, nn


def exists(val):
    return val is not None


class JointAttention(nn.Module):
    """Pixels attend to each other and to the caption."""

    def __init__(self, dim, heads=2, dim_head=16):
        super().__init__()
        self.heads, self.scale = heads, dim_head ** -0.5
        self.norm = nn.GroupNorm(1, dim)
        self.to_q = nn.Linear(dim, heads * dim_head, bias=False)
        self.to_kv = nn.Linear(dim, 2 * heads * dim_head, bias=False)
        self.to_out = nn.Linear(heads * dim_head, dim)

    def forward(self, fmap, context, mask=None):
        b, c, height, width = fmap.shape
        x = self.norm(fmap).flatten(2).transpose(1, 2)
        q, k, v = self.to_q(x), *self.to_kv(torch.cat((context, x), dim=1)).chunk(2, dim=-1)
        q, k, v = map(lambda t: t.unflatten(-1, (self.heads, -1)).transpose(1, 2), (q, k, v))

        q = q * self.scale
        sim = einsum("b h i d, b h j d -> b h i j", q, k)
        if exists(mask):
            mask = F.pad(mask, (0, height * width), value=True)
            sim = sim.masked_fill(~mask[:, None, None, :], -torch.finfo(sim.dtype).max)
        attn = sim.softmax(dim=-1)
        out = einsum("b h i j, b h j d -> b h i d", attn, v)

        out = self.to_out(out.transpose(1, 2).flatten(2))
        return fmap + out.transpose(1, 2).reshape(b, c, height, width)


class Denoiser(nn.Module):
    def __init__(self, dim=32, timesteps=100):
        super().__init__()
        self.words, self.time = nn.Embedding(50, dim), nn.Embedding(timesteps, dim)
        self.init_conv = nn.Conv2d(1, dim, 3, padding=1)
        self.mid_attn = JointAttention(dim)
        self.final_conv = nn.Conv2d(dim, 1, 3, padding=1)

    def forward(self, x, t, text):
        h = F.silu(self.init_conv(x) + self.time(t)[..., None, None])
        return self.final_conv(self.mid_attn(h, self.words(text), mask=text > 0))


class GaussianDiffusion(nn.Module):
    def __init__(self, model, timesteps=100):
        super().__init__()
        self.model = model
        self.register_buffer("alphas_cumprod", (1 - torch.linspace(1e-3, 0.08, timesteps)).cumprod(0))

    def forward(self, img, text):
        t = torch.randint(len(self.alphas_cumprod), (len(img),))
        a, noise = self.alphas_cumprod[t].view(-1, 1, 1, 1), torch.randn_like(img)
        return F.mse_loss(self.model(a.sqrt() * img + (1 - a).sqrt() * noise, t, text), noise)


torch.manual_seed(2)
diffusion = GaussianDiffusion(Denoiser())
opt = torch.optim.Adam(diffusion.parameters(), lr=1e-3)

for n in range(1, 5):
    pictures = torch.rand(4, 1, 28, 28) * 2 - 1
    captions = torch.randint(1, 50, (4, 12)) * (torch.arange(12) < torch.randint(3, 12, (4, 1)))
    loss = diffusion(pictures, captions)
    loss.backward()
    opt.step()
    opt.zero_grad()
    print(f"{n}: {loss.item():.5f}")
