import pathlib
import tempfile

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

GENES, LATENT = 3000, 32


def cells(n):
    return torch.rand(n, GENES).pow_(3)


def main(workdir: pathlib.Path):
    torch.manual_seed(12)

    # ---- stage 1: denoising pretraining
    encoder = nn.Sequential(nn.Linear(GENES, 96), nn.LayerNorm(96), nn.Tanh(), nn.Linear(96, LATENT))
    decoder = nn.Sequential(nn.Linear(LATENT, 400), nn.Tanh(), nn.Linear(400, GENES))
    pre_opt = torch.optim.Adam(list(encoder.parameters()) + list(decoder.parameters()), lr=5e-4)
    for step in range(3):
        x = cells(16)
        recon_loss = mse_loss(decoder(encoder(x * (torch.rand_like(x) > 0.2))), x)
        pre_opt.zero_grad()
        recon_loss.backward()
        pre_opt.step()
        print(f"pretrain {step} | {recon_loss.item():.5f}")
    torch.save({"encoder": encoder.state_dict(), "decoder": decoder.state_dict()}, workdir / "stage1.pt")

    # ---- stage 2: drug response, with a fresh wide head
    head = nn.Sequential(
        nn.Linear(LATENT, 1024), nn.BatchNorm1d(1024), nn.SiLU(), nn.Dropout(0.3),
        nn.Linear(1024, 1024), nn.SiLU(), nn.Linear(1024, 8),
    )
    ft_opt = torch.optim.AdamW([{"params": encoder.parameters(), "lr": 1e-4}, {"params": head.parameters()}], lr=5e-4)
    for step in range(4):
        x = cells(128)
        response = (x[:, :8] > 0.2).float()
        loss = binary_cross_entropy_with_logits(head(encoder(x)), response)
        ft_opt.zero_grad()
        loss.backward()
        ft_opt.step()
        print(f"finetune {step} | {loss.item():.5f}")
    torch.save({"encoder": encoder.state_dict(), "head": head.state_dict()}, workdir / "stage2.pt")
    print("saved", *sorted(p.name for p in workdir.iterdir()), f"| last pretraining loss {recon_loss.item():.5f}")


with tempfile.TemporaryDirectory() as tmp:
    main(pathlib.Path(tmp))
