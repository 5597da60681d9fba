import logging
from functools import partial

import torch
from pytorch_lightning import Callback, LightningDataModule, LightningModule, Trainer
from torch import nn

for name in ("pytorch_lightning", "lightning_fabric"):
    logging.getLogger(name).setLevel(logging.ERROR)


class Demand(LightningDataModule):
    def setup(self, stage):
        t = torch.arange(200.0)
        series = torch.sin(t / 4) + 0.3 * torch.sin(t / 11) + 0.1 * torch.randn(200)
        self.windows = [{"past": w[:48], "future": w[48:]} for w in series.unfold(0, 60, 2)]

    def train_dataloader(self):
        return torch.utils.data.DataLoader(self.windows[:58], batch_size=16, shuffle=True)

    def val_dataloader(self):
        return torch.utils.data.DataLoader(self.windows[58:], batch_size=16)


class NBeats(LightningModule):
    def __init__(self, optimizer, width=448, stacks=5):
        super().__init__()
        self.make_optimizer = optimizer
        self.stacks = nn.ModuleList(
            nn.Sequential(nn.Linear(48, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(),
                          nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 60))
            for _ in range(stacks)
        )

    def forward(self, residual):
        forecast = 0
        for stack in self.stacks:
            backcast, step = stack(residual).split([48, 12], dim=1)
            residual, forecast = residual - backcast, forecast + step
        return forecast

    def _shared_step(self, batch):
        return nn.functional.mse_loss(self(batch["past"]), batch["future"])

    def training_step(self, batch, _):
        return {"loss": self._shared_step(batch)}

    def validation_step(self, batch, _):
        self.log("val_mse", self._shared_step(batch), batch_size=len(batch["past"]))

    def configure_optimizers(self):
        optimizer = self.make_optimizer(self.parameters())
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


class Report(Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        print(f"batch {batch_idx} mse {outputs['loss']:.5f}")

    def on_validation_end(self, trainer, module):
        print(f"val mse {trainer.callback_metrics['val_mse']:.5f}")


torch.manual_seed(9)
forecaster = NBeats(partial(torch.optim.RMSprop, lr=5e-5, eps=1e-6, weight_decay=1e-4, foreach=True))
Trainer(
    max_epochs=1, accelerator="cpu", callbacks=[Report()], num_sanity_val_steps=0, gradient_clip_val=5.0,
    logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
).fit(forecaster, datamodule=Demand())
