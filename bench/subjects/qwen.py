"""Qwen models with random weights, doing what was measured on a real GPU, and a larger job.

qwen.py update TOKENS [lora] [checkpointing] | generate | train
"""

import sys

import torch
import transformers

QWEN3_5_SMALL = {
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "vocab_size": 248320,
    "tie_word_embeddings": True,
}
QWEN3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "tie_word_embeddings": False,
}


def build(config):
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def run_batch(model, length):
    ids = torch.randint(model.config.vocab_size, (1, length)).cuda()
    return model(input_ids=ids, labels=ids, use_cache=False)


def update(length, *options):
    """One update: of LoRA's weights after one batch, or of all after two."""
    model = build(transformers.Qwen3_5TextConfig(**QWEN3_5_SMALL))
    lora = "lora" in options
    if lora:
        import peft

        config = peft.LoraConfig(r=8, target_modules="all-linear", task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, config)
    if "checkpointing" in options:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        if lora:
            model.enable_input_require_grads()
    model.train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, foreach=False)
    torch.cuda.reset_peak_memory_stats()
    for _ in range(1 if lora else 2):
        result = None
        result = run_batch(model, int(length))
        result.loss.backward()
    optimizer.step()


def generate():
    model = build(transformers.Qwen3Config(**QWEN3_8B)).eval()
    inputs = {"input_ids": torch.arange(9)[None].cuda()}
    with torch.inference_mode():
        for _ in range(2):
            result = model(**inputs)
            ids = result.logits[:, -1:].argmax(-1)
            inputs = {"input_ids": ids, "past_key_values": result.past_key_values}


def train():
    model = build(transformers.Qwen3Config(**QWEN3_8B)).train()
    model.gradient_checkpointing_enable({"use_reentrant": False})
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(3):
        run_batch(model, 4096).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


{"update": update, "generate": generate, "train": train}[sys.argv[1]](*sys.argv[2:])
print("peak", torch.cuda.max_memory_allocated())
