import tempfile

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    DistilBertConfig,
    DistilBertForSequenceClassification,
    Trainer,
    TrainingArguments,
)

torch.manual_seed(0)
rows = [
    {"input_ids": torch.randint(1, 1000, (int(n),)), "labels": int(n) % 2}
    for n in torch.randint(8, 64, (320,))
]


def pad(batch):
    ids = pad_sequence([row["input_ids"] for row in batch], batch_first=True)
    return {
        "input_ids": ids,
        "attention_mask": (ids > 0).long(),
        "labels": torch.tensor([row["labels"] for row in batch]),
    }


with tempfile.TemporaryDirectory() as folder:
    Trainer(
        model=DistilBertForSequenceClassification(
            DistilBertConfig(vocab_size=1000, dim=64, hidden_dim=128, n_layers=2, n_heads=2)
        ),
        args=TrainingArguments(
            folder,
            num_train_epochs=3,
            eval_strategy="epoch",
            save_strategy="epoch",
            load_best_model_at_end=True,
            weight_decay=0.01,
            report_to="none",
        ),
        train_dataset=rows[:240],
        eval_dataset=rows[240:],
        data_collator=pad,
        compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()},
    ).train()
