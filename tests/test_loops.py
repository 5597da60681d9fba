"""Loops are found, and counted, however little their own frames show."""

import pytest

from harness import record

START = """
import torch
from torch import nn
from torch.utils.data import DataLoader
torch.set_grad_enabled(False)
net = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64))
x, kept = torch.ones(32, 64), []
"""

LOOPS = {
    "one-call-to-a-sequential": "for i in range(50):  # loop\n    kept.append(net(x))",
    "in-a-function": """
def main(left=50):
    while left:  # loop
        kept.append(net(x))
        left -= 1
main()
""",
    "through-wrappers": """
def step():
    kept.append(net(x + 1))
def wrapper():
    step()
for i in range(50):  # loop
    wrapper()
    if i % 7 == 3:
        x.sum()
""",
    "with-handlers": """
for i in range(50):  # loop
    try:
        with torch.no_grad():
            kept.append(net(x * 2))
        kept[i + i % 2]
    except IndexError:
        x.sum()
        continue
""",
    "over-a-loader": """
for epoch in range(2):
    for batch in DataLoader(torch.ones(25 * 32, 64), 32):  # loop
        kept.append(net(batch))
    x.sum()
""",
    "with-a-map-inside": """
for i in range(50):  # loop
    rows = torch.stack(list(map(torch.sin, x)))
    kept.append(net(rows))
""",
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_step_and_its_rate(tmp_path, name):
    run = record(tmp_path, START + LOOPS[name])
    (finding,) = run.findings
    assert finding["loop"]["line"] == run.line("# loop")
    assert finding["loop"]["iterations"] == pytest.approx(50, abs=1)
    assert finding["tensor_bytes_per_iteration"] == pytest.approx(32 * 64 * 4, rel=0.1)
