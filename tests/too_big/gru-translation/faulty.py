import math
import random

import torch
from torch import nn, optim
from torch.nn.utils.rnn import pad_sequence

PAD, BOS = 0, 1
SRC_VOCAB, TGT_VOCAB, HID = 300, 9000, 24


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.src_emb = nn.Embedding(SRC_VOCAB, HID, padding_idx=PAD)
        self.tgt_emb = nn.Embedding(TGT_VOCAB, HID, padding_idx=PAD)
        self.encoder = nn.GRU(HID, HID)
        self.decoder = nn.GRU(HID, HID)
        self.dropout = nn.Dropout(0.2)
        self.generator = nn.Linear(HID, TGT_VOCAB)

    def forward(self, src, tgt):
        # src: [src len, batch], tgt: [tgt len, batch]
        _, hidden = self.encoder(self.dropout(self.src_emb(src)))
        states, _ = self.decoder(self.dropout(self.tgt_emb(tgt)), hidden)
        return self.generator(states)


def make_pair():
    src = [random.randrange(2, SRC_VOCAB) for _ in range(random.randint(8, 30))]
    return torch.tensor(src), torch.tensor([BOS] + [w * 29 % (TGT_VOCAB - 2) + 2 for w in reversed(src)])


def batches(pairs, size):
    for start in range(0, len(pairs), size):
        src, tgt = zip(*pairs[start:start + size])
        yield pad_sequence(src), pad_sequence(tgt)


def train_epoch(model, pairs, optimizer, criterion, clip):
    model.train()
    losses = []
    for src, tgt in batches(pairs, 20):
        optimizer.zero_grad()
        output = model(src, tgt[:-1])
        loss = criterion(output.reshape(-1, output.shape[-1]), tgt[1:].reshape(-1))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


def main():
    random.seed(3)
    torch.manual_seed(3)
    pairs = [make_pair() for _ in range(47)]
    model = Seq2Seq()
    optimizer = optim.Adam(model.parameters(), lr=5e-3)
    criterion = nn.CrossEntropyLoss(ignore_index=PAD, label_smoothing=0.1)
    for epoch in range(1, 3):
        loss = train_epoch(model, pairs, optimizer, criterion, clip=1.0)
        print("Epoch: %02d | Train Loss: %.5f | bits: %.5f" % (epoch, loss, loss / math.log(2)))


main()
