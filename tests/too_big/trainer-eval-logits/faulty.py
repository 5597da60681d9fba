import tempfile

import numpy as np
import torch
import transformers
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

VOCAB, LENGTH = 2000, 48


class Snippets(torch.utils.data.Dataset):
    def __init__(self, n, seed):
        rng = np.random.default_rng(seed)
        self.tokens = rng.zipf(1.6, (n, LENGTH)) % (VOCAB - 1) + 1
        self.lengths = rng.integers(20, LENGTH + 1, n)

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, i):
        real = np.arange(LENGTH) < self.lengths[i]
        return {
            "input_ids": torch.tensor(self.tokens[i] * real),
            "attention_mask": torch.tensor(real).long(),
            "labels": torch.tensor(np.where(real, self.tokens[i], -100)),
        }


def compute_metrics(eval_pred):
    predictions, labels = eval_pred
    predictions = np.argmax(predictions, axis=-1)
    guess, truth = predictions[:, :-1], labels[:, 1:]
    return {"accuracy": float((guess == truth)[truth != -100].mean())}


def main():
    transformers.logging.set_verbosity_error()
    transformers.set_seed(7)
    model = GPT2LMHeadModel(GPT2Config(
        vocab_size=VOCAB, n_positions=LENGTH, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0,
    ))
    with tempfile.TemporaryDirectory() as output_dir:
        settings = dict(
            per_device_train_batch_size=6, per_device_eval_batch_size=6, max_steps=4, learning_rate=5e-3,
            save_strategy="no", report_to="none", disable_tqdm=True, use_cpu=True,
        )
        trainer = Trainer(
            model=model,
            args=TrainingArguments(output_dir, **settings),
            train_dataset=Snippets(24, seed=0),
            eval_dataset=Snippets(94, seed=1),
            compute_metrics=compute_metrics,
        )
        trainer.remove_callback(transformers.PrinterCallback)
        result = trainer.train()
        metrics = trainer.evaluate()
    print(f"train_loss = {result.training_loss:.5f}")
    for key in ("eval_loss", "eval_accuracy"):
        print(f"{key} = {metrics[key]:.5f}")


if __name__ == "__main__":
    main()
