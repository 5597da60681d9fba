"""A probe that starts late, with tensors already on the GPU."""

import json

import pytest

from devices import SM_86, SM_90, each_gpu
from harness import call, python_for, write_script

LATE = """
    import json, torch, whyoom
    model = torch.nn.Linear(1024, 1024).cuda()
    kept = []
    with whyoom.watch() as watch:
        for _ in range(60):
            kept.append(model(torch.ones(256, 1024, device="cuda")))
    print(json.dumps(watch.report.data))
    print(whyoom.holders(kept[0])[0])
"""
NOTEBOOK = """
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    shell.run_cell('''import torch
    def step():
        big = torch.ones(64 << 20, device="cuda")
        torch.ones(1 << 40, device="cuda")
    step()''', store_history=True)
    for cell in ("%load_ext whyoom", "%whyoom", "%whyoom free"):
        shell.run_cell(cell, store_history=True)
    print("left:", __import__("torch").cuda.memory_allocated())
"""


def run_on_gpu(folder, source, gpu):
    write_script(folder, source)
    environment = gpu.variables | {"IPYTHONDIR": str(folder)}
    done = call([python_for(folder / "train.py", gpu), "train.py"], folder, environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_gpu(SM_90)
def test_a_watch_adopts_the_model_and_finds_the_leak(tmp_path, gpu):
    report, holder = run_on_gpu(tmp_path, LATE, gpu).splitlines()
    report = json.loads(report)
    assert report["peak"]["device"] == report["findings"][0]["memory"] == "cuda:0"
    assert report["peak"]["parts"]["parameters"] == 1025 * 1024 * 4
    assert holder == "kept[*]"


@each_gpu(SM_86)
def test_a_cell_that_ran_out_of_memory_is_explained_and_freed(tmp_path, gpu):
    pytest.importorskip("IPython")
    out = run_on_gpu(tmp_path, NOTEBOOK, gpu)
    assert "256 MiB on cuda:0" in out and "big in step()" in out and "left: 0" in out
