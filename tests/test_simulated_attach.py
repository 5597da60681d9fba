"""`whyoom attach` on a job that uses a GPU."""

import pytest

from attaching import attach, held, running
from devices import SM_86

pytestmark = [pytest.mark.simulated, pytest.mark.slow]


def test_what_the_gpu_held_before_is_counted_as_pytorch_counts_it(tmp_path):
    source = """
        import sys, time
        import torch
        model, kept = torch.nn.Linear(64, 64).cuda(), []
        table = torch.empty(1 << 26, device="cuda")
        model(torch.ones(8, 64, device="cuda")).sum().backward()
        print("ready")
        input()
        print(torch.cuda.memory_allocated())
        input()
        print("training")
        while True:
            outputs = model(torch.ones(1024, 64, device="cuda"))
            outputs.sum().backward()
            kept.append(outputs.detach())
            time.sleep(0.02)
    """
    with running(tmp_path, source, env=SM_86.variables) as program:
        allocated = int(program.ask())
        (process,) = attach(tmp_path, program.pid, "--seconds", "0").report["processes"]
        program.ask()
        run = attach(tmp_path, program.pid)
    assert held(process)["table"] == 256 << 20
    assert {"device": "cuda:0", "bytes": allocated} in process["inventory"]["devices"]
    (finding,) = run.findings
    assert (finding["memory"], finding["blame"]["line"]) == ("cuda:0", run.line("append"))
    assert finding["tensor_bytes_per_iteration"] == 1024 * 64 * 4
    assert run.report["unwatched"] == []
