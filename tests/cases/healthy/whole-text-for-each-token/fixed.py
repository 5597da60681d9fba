import torch
from torch import nn

embed, head = nn.Embedding(2000, 64), nn.Linear(64, 2000)
encoder = nn.TransformerEncoder(
    nn.TransformerEncoderLayer(64, 2, 128), 2, enable_nested_tensor=False
).eval()
text = torch.randint(2000, (1, 1))
with torch.no_grad():
    for i in range(300):
        output = head(encoder(embed(text))).log_softmax(-1)
        word = torch.multinomial(output[-1].squeeze().exp(), 1)
        text = torch.cat([text, word[None]])
print(len(text))
