"""`whyoom run --simulate`."""

import json
import os

import pytest

from harness import record, report_on, torchrun, whyoom, write_script
from whyoom.simulator.installation import has_cuda_build

LEAK = """
    import torch
    model, kept = torch.nn.Linear(1024, 1024).cuda(), []
    for _ in range(40):
        outputs = model(torch.ones(256, 1024, device="cuda"))
        outputs.sum().backward()
        kept.append(outputs.detach())
    torch.save(model.state_dict(), "best.pt")
    print(torch.cuda.max_memory_allocated())
    raise SystemExit(3)
"""
RANKS = """
    import torch, torch.distributed as dist
    dist.init_process_group("nccl")
    torch.cuda.set_device(dist.get_rank() % 8)
    scores = torch.randn(2048, 2048, device="cuda")
    rows = scores[scores.sum(1) > 0]
    print(dist.get_world_size())
    dist.destroy_process_group()
"""


@pytest.mark.simulated
def test_a_leak_is_found_to_the_byte_and_no_file_changes(tmp_path):
    (tmp_path / "best.pt").write_text("three days of training")
    run = record(tmp_path, LEAK, "--simulate", "rtx4090", program=("-m", "train"))
    (finding,) = run.findings
    assert (run.status, run.report["unwatched"]) == (3, [])
    assert (finding["memory"], finding["tensor_bytes_per_iteration"]) == ("cuda:0", 1 << 20)
    assert finding["blame"]["line"] == run.line("kept.append")
    assert finding["made_at"]["line"] == run.line("outputs = model")
    assert finding["forecast"]["against"] == "card"
    assert "_whyoom_values" not in json.dumps(run.report)
    assert run.report["peak"]["bytes"] == int(run.out)
    assert run.report["command"][1:] == ["-m", "train"]
    simulated = run.report["simulated"]
    assert (simulated["gpu"], simulated["exact"]) == ("RTX 4090 24GB", True)
    assert report_on(tmp_path)["simulated"] == simulated
    assert run.text.count("mean nothing") == 2
    assert (tmp_path / "best.pt").read_text() == "three days of training"
    assert set(os.listdir(tmp_path)) == {"again.json", "best.pt", "report.json", "run", "train.py"}


@pytest.mark.simulated
def test_a_job_on_many_machines_is_one_rank_and_an_unknown_shape_is_named(tmp_path):
    run = record(tmp_path, RANKS, "--simulate", "64xH100", program=torchrun(8))
    simulated = run.report["simulated"]
    assert (run.status, run.out, len(run.report["processes"])) == (0, "64\n", 1), run.err
    assert (simulated["count"], simulated["one_rank"], simulated["exact"]) == (64, True, False)
    assert [line["line"] for line in simulated["depends_on_values"]] == [run.line("rows =")]
    assert f"train.py:{run.line('rows =')} depends on a value that is not known" in run.text


@pytest.mark.simulated
@pytest.mark.slow
def test_the_ranks_of_one_machine_all_run(tmp_path):
    run = record(tmp_path, RANKS, "--simulate", "2xT4", program=torchrun(2))
    assert (run.status, run.out.count("2")) == (0, 2), run.err
    assert {process["rank"] for process in run.report["processes"]} >= {0, 1}


def test_an_ordinary_run_is_not_simulated(tmp_path):
    assert record(tmp_path, "pass").report["simulated"] is None


@pytest.mark.skipif(has_cuda_build(), reason="this PyTorch can be simulated")
@pytest.mark.parametrize(("gpu", "words"), [("T4", "built for CUDA"), ("T5", "is not a GPU")])
def test_a_refusal_names_its_cause_and_leaves_nothing(tmp_path, gpu, words):
    write_script(tmp_path, "print('ran')")
    done = whyoom(tmp_path, "run", "--simulate", gpu, "train.py")
    assert (done.returncode, done.stdout, os.listdir(tmp_path)) == (2, "", ["train.py"])
    assert words in done.stderr
