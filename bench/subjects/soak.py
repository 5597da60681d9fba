"""A long healthy run, measured after its first tenth and at its end: soak.py STEPS."""

import os
import sys
from pathlib import Path

import torch
from resident import resident

weight, x = torch.zeros(8, requires_grad=True), torch.ones(8)
tenth = int(sys.argv[1]) // 10
for part in range(10):
    for _ in range(tenth):
        weight.grad = None
        weight.dot(x).backward()
    if part in (0, 9):
        files = Path(os.environ["WHYOOM_FOLDER"]).glob("*.whyoom")
        print(f"resident_{part}", resident())
        print(f"file_{part}", sum(file.stat().st_size for file in files))
