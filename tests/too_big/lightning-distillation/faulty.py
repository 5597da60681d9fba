import logging

import lightning.pytorch as pl
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


def wavenet(width, depth, classes=12):
    layers = [nn.Conv1d(4, width, 5, padding=2)]
    for i in range(depth):
        layers += [nn.GroupNorm(4, width), nn.GELU(), nn.Conv1d(width, width, 3, padding=2 ** (i % 3), dilation=2 ** (i % 3))]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(width, classes))


class Distiller(pl.LightningModule):
    def __init__(self, teacher, temperature=2.0, alpha=0.7, lr=0.05):
        super().__init__()
        self.save_hyperparameters(ignore=["teacher"])
        self.teacher = teacher.eval()
        self.student = wavenet(24, 3)
        self.history = []

    def training_step(self, batch, batch_idx):
        signal, label = batch
        t = self.hparams.temperature
        student_logits = self.student(signal)
        soft_targets = F.softmax(self.teacher(signal) / t, dim=-1)
        kd = F.kl_div(F.log_softmax(student_logits / t, dim=-1), soft_targets, reduction="batchmean") * t * t
        loss = self.hparams.alpha * kd + (1 - self.hparams.alpha) * F.cross_entropy(student_logits, label)
        self.log("kd", kd, on_step=False, on_epoch=True)
        self.history.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.student.parameters(), lr=self.hparams.lr, momentum=0.9)


def cli_main():
    pl.seed_everything(4, verbose=False)
    module = Distiller(wavenet(48, 12))
    clips = TensorDataset(torch.randn(84, 4, 320), torch.randint(12, (84,)))
    trainer = pl.Trainer(
        accelerator="cpu", max_epochs=1, logger=False,
        enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
    )
    trainer.fit(module, DataLoader(clips, batch_size=24, shuffle=True))
    print("losses", " ".join(f"{v:.5f}" for v in module.history))
    print(f"kd {trainer.callback_metrics['kd']:.5f}")


if __name__ == "__main__":
    cli_main()
