"""Why a job died, what its peak was made of, and when it would have."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import CASES, record, report_on, start

STEP = """
    import torch
    from torch import nn
    model = nn.Sequential(*(nn.Sequential(nn.Linear(128, 128), nn.Tanh()) for _ in range(4)))
    def train(rows):
        model(torch.randn(rows, 128)).sum().backward()
"""
LEAK = (
    STEP
    + """
    import sys
    kept = []
    for step in range(int(sys.argv[1])):
        train(256)
        kept.append(torch.ones(25_000))
    """
)


def test_an_unrolled_loop_runs_out_of_activations(tmp_path):
    source = (CASES / "core/gru-unrolled-loss/faulty.py").read_text()
    run = record(tmp_path, source, "--limit", "25MiB")
    parts = run.report["peak"]["parts"]
    assert (run.status, run.report["end"]["how"]) == (1, "out-of-memory")
    assert "DefaultCPUAllocator: can't allocate memory" in run.err
    assert max(parts, key=parts.get) == "activations"
    assert run.findings[0]["loop"]["line"] == run.line("for t in range")
    assert run.findings[0]["blame"]["line"] == run.line("output, hidden = model")
    assert "truncate" in [remedy["kind"] for remedy in run.report["peak"]["remedies"]]


def test_a_step_that_is_too_large_gets_ranked_remedies(tmp_path):
    run = record(tmp_path, STEP + "\n    train(64)\n    train(8192)\n", "--limit", "22mb")
    (finding,), peak = run.findings, run.report["peak"]
    assert finding["error"]["cause"] == "step-too-large"
    assert finding["error"]["requested"] == 8192 * 128 * 4
    savings = [remedy["saves"] for remedy in peak["remedies"]]
    assert savings == sorted(savings, reverse=True)
    assert {"smaller-batch", "checkpoint"} <= {remedy["kind"] for remedy in peak["remedies"]}
    assert peak["modules"][0]["module"].startswith("Sequential.")
    assert peak["lines"][0]["line"] == run.line("model(torch.randn")


def test_an_absurd_request_is_named_though_it_was_caught(tmp_path):
    run = record(
        tmp_path,
        """
        import torch
        values = torch.ones(3_000_000)
        try:
            values[:, None] - values
        except RuntimeError:
            print("caught")
        """,
    )
    (finding,) = run.findings
    assert (run.status, run.out, run.report["end"]["how"]) == (0, "caught\n", "exit")
    assert (finding["error"]["cause"], finding["blame"]["line"]) == ("absurd-request", 4)
    assert finding["error"]["requested"] == 4 * 3_000_000**2


def test_a_leak_that_kills_within_a_few_steps_is_still_growth(tmp_path):
    run = record(
        tmp_path,
        LEAK.replace("25_000", "1_000_000"),
        "--limit",
        "22MiB",
        program=("train.py", "99"),
    )
    assert (run.findings[0]["error"]["cause"], run.findings[0]["holder"]) == ("growth", "kept[*]")


def test_the_forecast_is_where_the_limit_strikes(tmp_path):
    early = record(tmp_path / "early", LEAK, "--limit", "50MiB", program=("train.py", "60"))
    late = record(tmp_path / "late", LEAK, "--limit", "50MiB", program=("train.py", "9999"))
    forecast, error = early.findings[0]["forecast"], late.findings[0]["error"]
    assert (forecast["against"], error["cause"]) == ("limit", "growth")
    assert 60 + forecast["steps"] == pytest.approx(error["iteration"], rel=0.02)


@pytest.mark.parametrize(
    "optimizer", ["Adam(model.parameters())", "SGD(model.parameters(), 0.1, 0.9)"]
)
def test_the_parts_of_the_peak_are_pytorchs_own_counts(tmp_path, optimizer):
    run = record(
        tmp_path,
        f"""
        import json, torch
        from torch import nn
        def main():
            model = nn.Sequential(nn.Linear(500, 700), nn.BatchNorm1d(700), nn.Linear(700, 300))
            optimizer = torch.optim.{optimizer}
            for _ in range(10):
                optimizer.zero_grad(set_to_none=False)
                model(torch.randn(64, 500)).sum().backward()
                optimizer.step()
            print(json.dumps({{
                "parameters": sum(p.nbytes for p in model.parameters()),
                "gradients": sum(p.grad.nbytes for p in model.parameters()),
                "optimizer": sum(t.nbytes for s in optimizer.state.values() for t in s.values()),
            }}))
        main()
        """,
    )
    peak, counted = run.report["peak"], json.loads(run.out)
    assert {part: peak["parts"][part] for part in counted} == counted
    assert sum(peak["parts"].values()) == peak["bytes"]
    assert len(run.err.splitlines()) == 2


def test_the_folder_alone_names_the_holder_after_sigkill(tmp_path):
    source = LEAK.replace("int(sys.argv[1])", "80") + "\n    print(flush=True)\n    input()\n"
    job = start(tmp_path, source)
    job.stdout.readline()
    os.killpg(job.pid, signal.SIGKILL)
    job.communicate()
    (tmp_path / "train.py").unlink()
    report = report_on(tmp_path)
    assert report["end"] == {"how": "unknown", "status": None, "signal": None, "oom_killer": False}
    assert report["findings"][0]["holder"] == "kept[*]"
    assert report["findings"][0]["blame"]["source"].strip().startswith("kept.append")

    # The same death, in a cgroup whose count of out-of-memory kills has gone up since.
    (tmp_path / "memory.events").write_text("oom 4\noom_kill 1\n")
    (launch,) = Path(tmp_path / "run").glob("*.launch")
    counted = {"oom_counter": str(tmp_path / "memory.events"), "oom_kills": 0}
    launch.write_text(json.dumps(json.loads(launch.read_text()) | counted))
    end = report_on(tmp_path)["end"]
    assert (end["how"], end["oom_killer"]) == ("out-of-memory", True)
