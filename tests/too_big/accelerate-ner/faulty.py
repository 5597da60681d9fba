import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from transformers import AutoModelForTokenClassification, BertConfig, get_linear_schedule_with_warmup

MAX_LENGTH = 96


def collate_fn(sentences):
    input_ids = torch.zeros(len(sentences), MAX_LENGTH, dtype=torch.long)
    for row, tokens in zip(input_ids, sentences):
        row[: len(tokens)] = tokens
    mask = input_ids != 0
    return {"input_ids": input_ids, "attention_mask": mask.long(), "labels": (input_ids % 9).masked_fill(~mask, -100)}


def training_function(config):
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    set_seed(config["seed"])
    sentences = [torch.randint(1, 400, (n,)) for n in torch.randint(30, MAX_LENGTH, (29,)).tolist()]
    loader = DataLoader(sentences, batch_size=config["batch_size"], collate_fn=collate_fn)

    model = AutoModelForTokenClassification.from_config(BertConfig(
        vocab_size=400, hidden_size=48, num_hidden_layers=6, num_attention_heads=4,
        intermediate_size=192, max_position_embeddings=MAX_LENGTH, num_labels=9,
    ))
    optimizer = torch.optim.AdamW(model.parameters(), lr=config["lr"])
    scheduler = get_linear_schedule_with_warmup(optimizer, 0, 4)
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)

    model.train()
    for step, batch in enumerate(loader):
        with accelerator.accumulate(model):
            outputs = model(**batch)
            accelerator.backward(outputs.loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        keep = batch["labels"] != -100
        accuracy = (outputs.logits.argmax(-1) == batch["labels"])[keep].float().mean()
        accelerator.print(f"step {step}: loss {outputs.loss.item():.5f} token accuracy {accuracy:.5f}")


if __name__ == "__main__":
    training_function({"lr": 2e-3, "seed": 42, "batch_size": 8})
