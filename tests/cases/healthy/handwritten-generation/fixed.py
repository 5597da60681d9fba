import torch
from torch import nn

torch.manual_seed(0)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.head = nn.Embedding(99, 64), nn.Linear(64, 192), nn.Linear(64, 99)

    def forward(self, token, past):
        query, key, value = self.qkv(self.embed(token)).chunk(3, -1)
        if past:
            key, value = torch.cat([past[0], key], 1), torch.cat([past[1], value], 1)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value)
        return self.head(mixed).argmax(-1), (key, value)


@torch.no_grad()
def generate(model, token, length):
    past, tokens = None, []
    for _ in range(length):
        token, past = model(token, past)
        tokens.append(token)
    return torch.cat(tokens, 1)


def main():
    model = Decoder().eval()
    print(generate(model, torch.randint(99, (32, 1)), 200).shape)


main()
