import io

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
net, archive = nn.Linear(64, 128), io.BytesIO()
for _ in range(300):
    hidden = net(torch.randn(32, 64))
    net.zero_grad()
    hidden.sum().backward()
    archive.seek(0)
    np.save(archive, hidden.detach().numpy())
