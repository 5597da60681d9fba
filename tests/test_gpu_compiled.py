"""Tensors that `torch.compile`'s own code makes."""

from devices import each_gpu
from harness import record

SOURCE = """
    import os
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("kernels")
    import torch
    step, kept = torch.compile(lambda x: (x.sin() + 1).relu()), []
    for _ in range(40):
        result = step(torch.ones(512, 512, device="cuda"))
        kept.append(result)
"""


@each_gpu()
def test_they_are_made_at_the_users_line_wherever_the_cache_is(tmp_path, gpu):
    run = record(tmp_path / "torchinductor_trials", SOURCE, gpu=gpu)
    (finding,) = run.findings
    assert list(run.folder.glob("kernels/*/*.py"))
    assert finding["blame"]["line"] == run.line("kept.append")
    assert finding["made_at"]["file"].endswith("train.py")
    assert finding["made_at"]["line"] in (run.line("torch.compile"), run.line("result ="))
