import copy

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
WORDS, WIDTH, BATCH, LENGTH = 500, 512, 16, 30


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.core = nn.LSTM(WIDTH, WIDTH, num_layers=2)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, word, state):
        features, state = self.core(self.embedding(word).unsqueeze(0), state)
        return self.head(features[0]), state


torch.manual_seed(0)
pretrained = Decoder().to(device)
model = copy.deepcopy(pretrained)
model.core.flatten_parameters()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(12):
    words = torch.randint(WORDS, (LENGTH + 1, BATCH), device=device)
    state, loss = None, 0
    for t in range(LENGTH):
        scores, state = model(words[t], state)
        loss = loss + nn.functional.cross_entropy(scores, words[t + 1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
