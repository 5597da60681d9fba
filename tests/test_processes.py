"""Workers, ranks and hosts come together in one report."""

import json
import sys

import pytest

from harness import record, report_on, start, torchrun, whyoom, write_script

RANK = """
    import os, torch, torch.distributed as dist
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    everywhere, on_one = [], []
    for step in range(60):
        outputs = model(torch.randn(64, 64))
        outputs.sum().backward()
        everywhere.append(outputs.detach().clone())
        if dist.get_rank() == 1:
            on_one.append(outputs.detach()[:32].clone())
    dist.destroy_process_group()
"""


def test_torchrun_merges_equal_findings_and_shows_a_lone_rank(tmp_path):
    run = record(tmp_path, RANK, program=torchrun(3))
    assert run.status == 0, run.err
    assert [(found["holder"], found["where"]) for found in run.findings] == [
        ("everywhere[*]", "ranks 0-2"),
        ("on_one[*]", "rank 1 only, of 3"),
    ]


@pytest.mark.slow
def test_accelerate_launch_is_followed(tmp_path):
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--cpu", "--num_processes=1"]
    source = "import torch\nkept = []\nfor _ in range(60):\n    kept.append(torch.ones(4096))\n"
    run = record(tmp_path, source, program=("--", *launcher, "train.py"))
    assert [(found["holder"], found["blame"]["line"]) for found in run.findings] == [("kept[*]", 4)]


def test_two_launchers_share_a_folder_while_both_run(tmp_path):
    source = """
        import torch
        kept = []
        for _ in range(60):
            kept.append(torch.ones(4096))
        print(flush=True)
        input()
    """
    first = start(tmp_path, source)
    first.stdout.readline()
    second = whyoom(tmp_path, "run", "-o", "run", "train.py", env={"RANK": "1"}, input="\n")
    assert second.returncode == 0, second.stderr
    first.communicate("\n")
    (finding,) = report_on(tmp_path)["findings"]
    assert finding["where"] == "2 processes"
    assert json.loads((tmp_path / "report.json").read_text())["findings"] == [finding]


LOADER = """
    import multiprocessing.util, sys, torch
    from torch.utils.data import DataLoader, Dataset, _utils

    def end_as_in_pytorch_2_14(_):
        multiprocessing.util.Finalize(None, setattr, (_utils.worker, "_worker_info", None), None, 0)

    class Decoded(Dataset):
        def __init__(self):
            self.cache, self.transform = {}, torch.nn.Tanh()
        def __len__(self):
            return 400
        def __getitem__(self, index):
            image = self.transform(torch.randn(2048))
            self.cache[index if sys.argv[2] == "leak" else 0] = image
            return image

    if __name__ == "__main__":
        for epoch in range(int(sys.argv[3])):
            loader = DataLoader(Decoded(), 4, num_workers=2, multiprocessing_context=sys.argv[1],
                                worker_init_fn=end_as_in_pytorch_2_14)
            print(sum(len(batch) for batch in loader))
"""


@pytest.mark.parametrize(
    "method", ["fork", "spawn", pytest.param("forkserver", marks=pytest.mark.slow)]
)
def test_a_leak_in_workers_is_named(tmp_path, method):
    run = record(
        tmp_path, LOADER, program=("train.py", method, "leak", "1"), fresh=method != "fork"
    )
    (finding,) = run.findings
    assert (run.out, finding["where"]) == ("400\n", "2 DataLoader workers")
    assert finding["holder"].endswith(".cache[*]")
    assert finding["blame"]["line"] == run.line("self.cache[index")
    assert finding["bytes_per_iteration"] == pytest.approx(4 * 8192, rel=0.1)


def test_short_lived_healthy_workers_leave_nothing_behind(tmp_path):
    run = record(tmp_path, LOADER, program=("train.py", "fork", "healthy", "6"))
    assert (run.findings, len(list((tmp_path / "run").glob("*.whyoom")))) == ([], 1)


def test_a_script_started_by_another_is_followed(tmp_path):
    child = "import torch\nkept = []\nfor _ in range(60):\n    kept.append(torch.ones(4096))\n"
    write_script(tmp_path, child, "child.py")
    source = "import os, sys; os.execv(sys.executable, [sys.executable, 'child.py'])"
    run = record(tmp_path, source, fresh=True)
    assert run.findings[0]["blame"]["file"].endswith("child.py")


def test_a_leak_on_threads_that_last_one_step_is_named(tmp_path):
    """nn.DataParallel starts a thread for each replica in each step. It needs GPUs to do so."""
    run = record(
        tmp_path,
        """
        import threading, torch
        seen = []

        class Net(torch.nn.Linear):
            def forward(self, x):
                seen.append(super().forward(x))
                return seen[-1]

        replicas = [Net(64, 64), Net(64, 64)]
        for step in range(60):
            shards = torch.randn(64, 64).chunk(2)
            threads = [threading.Thread(target=r, args=(x,)) for r, x in zip(replicas, shards)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        """,
    )
    (finding,) = run.findings
    assert (finding["holder"], finding["blame"]["line"]) == (
        "seen[*].grad_fn",
        run.line("seen.append"),
    )
