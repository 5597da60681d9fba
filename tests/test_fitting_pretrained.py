"""Fine-tunes of real pretrained models, which are downloaded from the model hub on first use."""

import textwrap

import pytest

from fitting import assert_made_to_fit
from harness import record

pytestmark = pytest.mark.slow

TRAIN = """
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
model.train()
for step in range(2):
    batch = make_batch()
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.4f}")
"""

# What comes before the loop.
PROGRAMS = {
    "language": """
        import torch
        from transformers import AutoModelForCausalLM

        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        model.transformer.wte.requires_grad_(False)

        def make_batch():
            tokens = torch.randint(model.config.vocab_size, (4, 128))
            return {"input_ids": tokens, "labels": tokens}
    """,
    "image": """
        import torch
        from transformers import AutoModelForImageClassification

        torch.manual_seed(0)
        model = AutoModelForImageClassification.from_pretrained(
            "microsoft/resnet-50", num_labels=10, ignore_mismatched_sizes=True
        )

        def make_batch():
            return {"pixel_values": torch.randn(4, 3, 224, 224), "labels": torch.randint(10, (4,))}
    """,
    "speech": """
        import torch
        from transformers import WhisperForConditionalGeneration

        torch.manual_seed(0)
        model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

        def make_batch():
            sound = torch.randn(2, model.config.num_mel_bins, 3000)
            return {"input_features": sound, "labels": torch.randint(50000, (2, 8))}
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_fine_tune_is_made_to_fit(tmp_path, name):
    source = textwrap.dedent(PROGRAMS[name]) + TRAIN
    # The peak depends on the version of Transformers.
    limit = int(0.85 * record(tmp_path / "measured", source).report["peak"]["bytes"]) >> 20
    fitted = assert_made_to_fit(tmp_path, source, f"{limit}MiB")
    assert fitted.fix["fitting"]["needs"] > limit << 20 >= fitted.fix["after"]["peak_bytes"]
