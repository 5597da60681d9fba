"""`whyoom fit` on the simulated GPU."""

import json
import re

import pytest

from harness import torchrun, whyoom, write_script

pytestmark = pytest.mark.simulated
MIB, GIB = 2**20, 2**30
# Each row of a batch takes 1 MiB as an input, and the weights take 256 MiB.
TRAIN = """
    import sys, torch
    model = torch.nn.Linear(2**18, 256, bias=False, device="cuda")
    rows = int(sys.argv[1].removeprefix("--rows="))
    for step in range(3):
        model.zero_grad()
        model(torch.empty(rows, 2**18, device="cuda")).sum().backward()
    print(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
"""


def fit(folder, source, *words):
    write_script(folder, source)
    done = whyoom(folder, "fit", "--budget", "0", "--json", "fit.json", *words)
    assert done.returncode == 0, done.stderr
    report = json.loads((folder / "fit.json").read_text())
    answer = report["fit"]
    assert answer["low"] <= answer["likely"] <= answer["high"]
    assert sum(answer["parts"].values()) == answer["allocated"]["likely"]
    assert answer["likely"] + answer["room"] == answer["capacity"]
    assert report["simulated"] == answer["simulated"]
    return answer, done.stdout, " ".join(done.stderr.split())


def test_the_figure_is_pytorchs_own_and_host_tensors_count_apart(tmp_path):
    source = TRAIN + "    copies = [model.weight.cpu() for _ in range(8)]\n"
    answer, out, text = fit(tmp_path, source, "--gpu", "H100", "train.py", "2000")
    allocated, reserved = map(int, out.split())
    assert answer["allocated"] == dict.fromkeys(["low", "likely", "high"], allocated)
    assert allocated <= answer["reserved"] <= reserved
    assert answer["parts"]["parameters"] == answer["parts"]["gradients"] == 256 * MIB
    assert answer["parts"]["inputs"] >= 2000 * MIB
    assert answer["trial"]["workspaces"] == 64 * MIB <= answer["parts"]["other"]
    assert (answer["fits"], answer["sure"], answer["simulated"]["exact"]) == (True, True, True)
    assert answer["high"] - answer["low"] == answer["context"]["high"] - answer["context"]["low"]
    assert 2 * GIB < answer["host"] < 3.5 * GIB
    assert re.search(
        r"it fits on the H100 80GB .*: it needs 2\.9\d GiB, with 76.\d GiB to spare", text
    )


def test_a_job_that_catches_its_error_and_gives_up_gets_its_whole_need(tmp_path):
    source = """
        import torch
        try:
            weights = [torch.empty(2**28, device="cuda") for _ in range(30)]
            chosen = weights[0][:2**22][torch.randn(2**22, device="cuda") > 0]
        except torch.OutOfMemoryError:
            print("too bad")
    """
    answer, out, text = fit(tmp_path, source, "--gpu", "T4", "train.py")
    assert (out, answer["fits"], answer["sure"]) == ("too bad\n", False, True)
    assert 30 * GIB < answer["reserved"] < 30.2 * GIB
    assert (answer["simulated"]["gpu"], answer["simulated"]["exact"]) == ("T4 16GB", False)
    assert "train.py:4 depends on a value that is not known" in text


def test_the_largest_is_confirmed_on_the_true_size(tmp_path):
    answer, out, text = fit(tmp_path, TRAIN, "--gpu", "1GiB", "--largest", "train.py", "--rows={n}")
    n, runs = answer["largest"], answer["search"]["runs"]
    verdicts = {run["n"]: run["fits"] for run in runs if run["confirmed"]}
    assert (verdicts[n], verdicts[n + 1], out) == (True, False, "")
    assert 1024 - 422 - 512 - 45 < n < 1024 - 422 - 512 - 16
    assert len(runs) <= 6
    assert f"run {len(runs)}: n = " in text
    assert f"the largest {{n}} that fits in 1 GiB is {n}" in text


@pytest.mark.slow
def test_without_a_gpu_the_common_ones_are_listed(tmp_path):
    answer, _, text = fit(tmp_path, TRAIN, "train.py", "30000")
    fitting = [gpu["gpu"] for gpu in answer["gpus"] if gpu["fits"]]
    assert fitting[:2] == ["RTX 5090 32GB", "A100 40GB"]
    assert (answer["card"], answer["fits"]) == (fitting[0], True)
    assert "RTX 4090 24GB: does not fit" in text


def test_one_rank_answers_for_many_gpus(tmp_path):
    source = """
        import os, torch, torch.distributed as dist
        dist.init_process_group("nccl")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        shard = torch.nn.Linear(2**15, 2**20 // dist.get_world_size(), bias=False, device="cuda")
        while True:
            shard.zero_grad()
            shard(torch.ones(1, 2**15, device="cuda")).sum().backward()
            dist.all_reduce(shard.weight.grad)
    """
    answer, _, text = fit(tmp_path, source, "--gpu", "64xT4", *torchrun(8))
    assert (answer["fits"], answer["parts"]["parameters"]) == (True, 2 * GIB)
    assert (answer["simulated"]["count"], answer["trial"]["end"]) == (64, "stopped")
    assert "fits on 64 x T4 16GB" in text


@pytest.mark.slow
def test_a_workspace_that_cudnn_does_without_is_no_shortage(tmp_path):
    source = """
        import torch
        model = torch.nn.Conv2d(64, 64, 3, padding=1, device="cuda")
        with torch.no_grad():
            model(torch.empty(256, 64, 56, 56, device="cuda")).sum()
        print(torch.cuda.memory_stats()["num_ooms"] > 0)
    """
    answer, out, _ = fit(tmp_path, source, "--gpu", "900MiB", "train.py")
    assert (out, answer["fits"], answer["trial"]["errors"]) == ("True\n", True, 0)


def test_a_program_that_stays_on_the_cpu_gets_the_estimate(tmp_path):
    source = "import torch; torch.nn.Linear(1024, 1024)(torch.ones(8, 1024)).sum().backward()"
    answer, _, text = fit(tmp_path, source, "--gpu", "T4", "train.py")
    assert (answer["simulated"], answer["trial"]["ran_on"], answer["fits"]) == (None, "cpu", True)
    assert "never used the GPU" in text


@pytest.mark.slow
def test_a_no_is_followed_by_measured_changes(tmp_path):
    source = """
        import torch
        layers = [m for _ in range(12) for m in (torch.nn.Linear(1024, 1024), torch.nn.Tanh())]
        model = torch.nn.Sequential(*layers).cuda()
        x = torch.ones(65536, 1024, device="cuda")
        print(model(x).shape)
    """
    words = "--gpu", "2GiB", "--budget", "600", "train.py"
    answer, _, text = fit(tmp_path, source, *words)
    best = answer["options"][0]
    assert (answer["fits"], best["fits"], best["is_patch"]) == (False, True, True)
    assert 768 * MIB < best["peak"] < GIB
    assert text.index("it does not fit") < text.index("600 s at most") < text.index("<- patch")
    assert "`whyoom fix --gpu 2048MiB train.py`" in text


@pytest.mark.slow
def test_a_budget_that_ends_costs_no_answer(tmp_path):
    answer, _, text = fit(tmp_path, TRAIN, "--gpu", "1GiB", "--budget", "0.01", "train.py", "2000")
    assert (answer["fits"], answer["options"]) == (False, [])
    assert "it does not fit" in text
