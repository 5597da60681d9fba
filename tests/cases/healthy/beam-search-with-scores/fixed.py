import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(
    vocab_size=2000,
    hidden_size=128,
    intermediate_size=256,
    num_hidden_layers=2,
    num_attention_heads=4,
    eos_token_id=None,
    pad_token_id=0,
)
model = LlamaForCausalLM(config).eval()
prompt = torch.randint(1, 2000, (1, 8))
print(model.generate(prompt, max_new_tokens=20).shape)
print(model.generate(prompt, max_new_tokens=50, do_sample=True).shape)
out = model.generate(
    prompt, max_new_tokens=100, num_beams=4, return_dict_in_generate=True, output_scores=True
)
print(model.compute_transition_scores(out.sequences, out.scores, out.beam_indices).shape)
