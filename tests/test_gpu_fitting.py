"""`whyoom fix` on a program that is too big for its GPU."""

import json

import pytest

from devices import on_each_gpu
from harness import whyoom, write_script

# Each of the 16 layers keeps an eighth of the GPU for the backward pass.
DEEP = """
    import torch
    rows = torch.cuda.get_device_properties(0).total_memory // (16 * 4 * 4096)
    blocks = [
        torch.nn.Sequential(torch.nn.Linear(8, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 8))
        for _ in range(16)
    ]
    model = torch.nn.Sequential(*blocks).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(3):
        x = torch.zeros(rows, 8, device="cuda")
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(loss.item())
"""


def fix(folder, source, *flags, **options):
    write_script(folder, source)
    done = whyoom(folder, "fix", "--apply", "--json", "fix.json", *flags, "train.py", **options)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "fix.json").read_text())["fix"]


@pytest.mark.parametrize("gpu", on_each_gpu())
def test_a_job_that_has_no_more_room_to_be_measured_in_is_made_to_fit(tmp_path, gpu):
    found = fix(tmp_path, DEEP, gpu=gpu)
    assert (found["proved"], found["fitting"]["needs_more"]) == (True, True)
    assert found["fitting"]["results"] == "unchecked"
    assert whyoom(tmp_path, "run", "train.py", gpu=gpu, fresh=True).returncode == 0


@pytest.mark.simulated
@pytest.mark.slow
def test_the_simulators_numbers_are_never_compared(tmp_path):
    found = fix(
        tmp_path,
        DEEP.replace("torch.cuda.get_device_properties(0).total_memory", "(16 << 30)"),
        "--gpu",
        "T4",
    )
    assert (found["proved"], found["changes_results"]) == (True, True)
    assert {option["same_results"] for option in found["options"]} <= {None, False}
    assert found["fitting"]["needs"] > 32 << 30
    assert whyoom(tmp_path, "run", "--simulate", "T4", "train.py", fresh=True).returncode == 0
