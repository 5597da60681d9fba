"""`whyoom fit` on the CPU. tests/test_gpu_fit.py holds it against a GPU."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

from harness import whyoom, write_script
from whyoom.launch.sandbox import describe_limits

MIB = 2**20
ENDLESS = """
import itertools, torch
dataset = torch.zeros(16, 2**20)
model = torch.nn.Linear(1024, 1024, bias=False)
kept = []
for step in itertools.count():
    print(step)
    model.zero_grad()
    model(torch.ones(8, 1024)).sum().backward()
"""


def fit(folder, source, gpu, *flags, program=("train.py",), **options):
    write_script(folder, source)
    done = whyoom(folder, "fit", "--gpu", gpu, "--json", "fit.json", *flags, *program, **options)
    assert done.returncode == 0, done.stderr
    answer = json.loads((folder / "fit.json").read_text())["fit"]
    assert answer["low"] <= answer["likely"] <= answer["high"]
    assert sum(answer["parts"].values()) == answer["allocated"]["likely"]
    return answer, done.stdout, " ".join(done.stderr.split())


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


def test_an_endless_program_is_stopped_and_its_data_set_stays_on_the_host(tmp_path):
    answer, out, text = fit(tmp_path, ENDLESS, "T4")
    assert (answer["fits"], answer["sure"], answer["growth"]) == (True, True, None)
    assert len(out.split()) == answer["trial"]["steps"] < 12
    assert answer["parts"]["parameters"] == answer["parts"]["gradients"] == 4 * MIB
    assert answer["trial"]["left_on_host"] == 64 * MIB
    assert answer["allocated"]["likely"] < 64 * MIB < answer["allocated"]["high"]
    assert "it fits on the T4 16GB" in text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.json", "train.py"]


def test_the_users_checkpoint_and_logs_outlive_the_run(tmp_path):
    source = ENDLESS.replace("print(step)", "pass") + textwrap.indent(
        textwrap.dedent("""
            import os, safetensors.torch
            torch.save({"step": step}, "last.pt")
            safetensors.torch.save_file({"step": torch.tensor(step)}, "last.safetensors")
            os.replace("log", "log.old")
            open("log", "w").close()
            print(torch.load("last.pt")["step"], os.environ["WANDB_MODE"])
            assert safetensors.torch.load_file("last.safetensors")["step"] == step
        """),
        "    ",
    )
    files = ["last.pt", "last.safetensors", "log"]
    for name in files:
        (tmp_path / name).write_text("days of work")
    _, out, text = fit(tmp_path, source, "T4", "--steps", "3")
    assert out.splitlines()[:2] == ["0 disabled", "1 disabled"]
    assert text.startswith(describe_limits()) and "network" in text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fit.json", *files, "train.py"]
    assert {(tmp_path / name).read_text() for name in files} == {"days of work"}


def test_data_made_on_the_device_counts(tmp_path):
    source = ENDLESS.replace("zeros(16, 2**20)", "empty(256, 2**20, device='cpu')")
    answer, out, text = fit(tmp_path, source, "1GiB", "--steps", "3")
    assert (answer["fits"], out.split()) == (False, ["0", "1", "2"])
    assert answer["allocated"]["likely"] > 1024 * MIB
    assert "does not fit in 1 GiB" in text
    assert answer["options"] is None
    assert "run `whyoom fix --limit 524MiB train.py`" in text


def test_growth_gives_the_step_at_which_the_gpu_fills(tmp_path):
    answer, _, text = fit(tmp_path, ENDLESS + "    kept.append(torch.ones(2**19))", "4GiB")
    growth = answer["growth"]
    assert (answer["fits"], growth["bytes_per_step"]) == (False, 2 * MIB)
    assert growth["fills_at_step"] == pytest.approx((4096 - 500 - 25) / 2, rel=0.02)
    assert growth["earliest"] < growth["fills_at_step"] < growth["latest"]
    assert "at about step 1,800" in text


def test_the_optimizers_step_is_awaited_and_taken_as_on_cuda(tmp_path):
    source = """
    import itertools, torch
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512, bias=False) for _ in range(8)))
    optimizer = torch.optim.Adam(model.parameters())
    with torch.no_grad():
        for _ in range(100):
            model(torch.ones(1, 512))
    for step in itertools.count(1):
        model(torch.ones(1, 512)).sum().backward()
        if step % 10 == 0:
            optimizer.step()
            optimizer.zero_grad()
    """
    answer, _, _ = fit(tmp_path, source, "8GiB")
    parts = [answer["parts"][part] // MIB for part in ("gradients", "optimizer", "temporaries")]
    assert (parts, answer["growth"], answer["trial"]["kernels"]) == ([8, 16, 8], None, ["foreach"])


def test_dropout_and_attention_keep_what_they_would_on_cuda(tmp_path):
    source = """
    import torch
    from torch.nn import functional
    class Model(torch.nn.Module):
        def forward(self, x):
            for _ in range(4):
                x = functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1)
            wide = x.mean() + torch.zeros(2**18)
            for _ in range(64):
                wide = functional.dropout(wide, 0.1)
            return wide
    Model()(torch.ones(1, 1, 1024, 8, requires_grad=True)).sum().backward()
    """
    answer, _, _ = fit(tmp_path, source, "8GiB")
    assert (answer["trial"]["kernels"], answer["trial"]["end"]) == (
        ["dropout", "attention"],
        "ended",
    )
    # The masks take 16 MiB, not 64, and the scores none, not 48.
    assert 16 * MIB < answer["allocated"]["likely"] - answer["trial"]["workspaces"] < 20 * MIB


def test_inference_is_stopped_with_its_workers_whose_transforms_are_no_steps(tmp_path):
    source = """
    import os, torch
    transform, model = torch.nn.Tanh(), torch.nn.Linear(64, 64)
    class Rows(torch.utils.data.IterableDataset):
        def __iter__(self):
            os.write(1, b"%d " % os.getpid())
            while True:
                yield transform(torch.ones(64))
    loader = torch.utils.data.DataLoader(Rows(), 64, num_workers=1, multiprocessing_context="fork")
    with torch.no_grad():
        for batch in loader:
            model(batch)
    """
    answer, out, text = fit(tmp_path, source, "8GiB")
    assert answer["parts"]["parameters"] == 64 * 64 * 4 + 512
    assert "No backward() ran" in text
    assert [is_running(pid) for pid in out.split()] == [False]


def test_all_ranks_are_stopped_and_the_largest_speaks(tmp_path):
    source = """
    import os, torch
    barrier = torch.multiprocessing.get_context("fork").Barrier(2)
    def train(rank):
        os.write(1, b"%d " % os.getpid())
        model = torch.nn.Linear(1024, 1024 * (rank + 1), bias=False)
        while True:
            barrier.wait()
            model.zero_grad()
            model(torch.ones(8, 1024)).sum().backward()
    torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
    """
    answer, out, text = fit(tmp_path, source, "8GiB")
    assert (answer["trial"]["rank"], answer["parts"]["parameters"]) == (1, 8 * MIB)
    assert "Traceback" not in text
    assert [is_running(pid) for pid in out.split()] == [False, False]


def test_without_a_gpu_the_common_ones_are_listed(tmp_path):
    write_script(tmp_path, ENDLESS.replace("zeros(16, 2**20)", "empty(2**31, device='cpu')"))
    done = whyoom(tmp_path, "fit", "--json", "fit.json", "train.py")
    answer = json.loads((tmp_path / "fit.json").read_text())["fit"]
    assert [gpu["fits"] for gpu in answer["gpus"][:3]] == [False, True, True]
    assert (answer["card"], answer["simulated"]) == ("RTX 3060 12GB", None)
    assert "RTX 4060 8GB: probably does not fit" in done.stderr
    assert "For an exact figure" in done.stderr


@pytest.mark.slow
def test_the_largest_is_estimated_from_the_cpu(tmp_path):
    source = ENDLESS.replace(
        "kept = []", "import sys; kept = torch.empty(int(sys.argv[1]), 2**20, device='cpu')"
    )
    answer, out, text = fit(tmp_path, source, "1GiB", "--largest", program=("train.py", "{n}"))
    verdicts = {run["n"]: run["fits"] for run in answer["search"]["runs"]}
    assert (verdicts[answer["largest"]], verdicts[answer["largest"] + 1], out) == (True, False, "")
    assert answer["largest"] == pytest.approx((1024 - 500 - 40) / 4, abs=4)
    assert f"is about {answer['largest']}" in text


def test_a_search_names_the_error_of_a_program_that_never_runs(tmp_path):
    write_script(tmp_path, "import sys; raise ValueError(f'no [red]{sys.argv[1]}')")
    done = whyoom(tmp_path, "fit", "--gpu", "T4", "--largest", "train.py", "size={n}")
    assert done.returncode == 2
    assert "run 1: n = 2 fails: ValueError: no [red]size=2\n" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_python_that_cannot_load_whyoom_is_named(tmp_path):
    write_script(tmp_path / "torch", "", "__init__.py")
    write_script(tmp_path / "torch", "", "_C.py")
    program = ["--", "env", "WHYOOM_PROBE=missing.so", sys.executable, "-c", "import torch._C"]
    done = whyoom(tmp_path, "fit", "--gpu", "T4", *program)
    assert done.returncode == 2
    assert "it imported torch, but cannot load whyoom" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("source", "flags", "complaint"),
    [
        ("raise SystemExit(3)", ["--gpu", "8GiB"], "ended with status 3"),
        ("pass", ["--gpu", "8GiB"], "no PyTorch tensors"),
        ("pass", ["--gpu", "9090"], "not a GPU"),
        ("pass", ["--gpu", "A100 64GB"], "no A100 of 64 GB"),
        ("pass", ["--gpu", "T4", "--steps", "-1"], "--steps takes"),
        ("pass", ["--gpu", "T4", "--largest"], "--largest needs {n}"),
        ("pass", ["--largest"], "--largest needs a GPU"),
    ],
)
def test_no_answer_is_one_line_and_a_failure(tmp_path, source, flags, complaint):
    write_script(tmp_path, source)
    done = whyoom(tmp_path, "fit", *flags, "--", sys.executable, "train.py")
    (line,) = done.stderr.removeprefix(describe_limits() + "\n").splitlines()
    assert done.returncode == 2
    assert complaint in line
