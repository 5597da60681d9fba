import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Utterances(Dataset):
    def __len__(self):
        return 1200

    def __getitem__(self, index):
        features = torch.randn(100, 80)
        return {"features": features, "label": torch.tensor(index % 10)}


model = nn.Sequential(nn.Linear(80, 64), nn.GELU(), nn.Linear(64, 10))
optimizer = torch.optim.AdamW(model.parameters())
for batch in DataLoader(Utterances(), batch_size=8, shuffle=True):
    loss = nn.functional.cross_entropy(model(batch["features"]).mean(1), batch["label"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("done")
