"""`whyoom fix` on programs that do not leak and do not fit."""

import json
from pathlib import Path

import pytest

from fitting import assert_made_to_fit, make_fit
from harness import run_alone, whyoom, write_script

TOO_BIG = Path(__file__).with_name("too_big")
QUICK = {"deep-transformer"}
WIDE = """
    import sys
    import torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 4096), torch.nn.Tanh(), torch.nn.Linear(4096, 2))
"""


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(case.name, marks=[] if case.name in QUICK else [pytest.mark.slow])
        for case in sorted(TOO_BIG.iterdir())
    ],
)
def test_a_program_that_is_too_big_is_made_to_fit(tmp_path, name):
    limit = json.loads((TOO_BIG / name / "expect.json").read_text())["limit"]
    fitted = assert_made_to_fit(tmp_path, (TOO_BIG / name / "faulty.py").read_text(), limit)
    patch, *others = fitted.fix["options"]
    assert (patch["is_patch"], patch["fits"], patch["same_results"]) == (True, True, True)
    assert patch["peak"] == fitted.fix["after"]["peak_bytes"] < fitted.fix["fitting"]["needs"]
    assert not any(option["is_patch"] for option in others)


def test_weights_that_cannot_fit_get_no_proof_and_no_file_is_changed(tmp_path):
    source = "import torch\nweights = torch.ones(1 << 22)\nprint(weights.sum().item())\n"
    fitted = make_fit(tmp_path, source, "4MiB", "--apply")
    assert (fitted.status, fitted.fix["proved"], fitted.fix["applied"]) == (1, False, False)
    assert "it needs 16 MiB, and the limit is 4 MiB" in fitted.text
    assert (tmp_path / "train.py").read_text() == source


def test_a_change_that_gives_other_results_is_rejected(tmp_path):
    source = """
        def centred(x):
            hidden = model[:2](x)
            return model[2](hidden / hidden.norm(dim=0))
        with torch.no_grad():
            print(f"{centred(torch.randn(512, 8)).std().item():.5f}")
    """
    fitted = make_fit(tmp_path, WIDE + source.replace("\n        ", "\n    "), "6MiB")
    assert not fitted.fix["proved"]
    assert any("the results differ" in (each["rejected"] or "") for each in fitted.fix["attempts"])


def test_results_that_nothing_shows_are_called_unchecked(tmp_path):
    source = WIDE + "    with torch.no_grad():\n        scores = model(torch.randn(512, 8))\n"
    fix = make_fit(tmp_path, source, "6MiB").fix
    assert (fix["proved"], fix["changes_results"]) == (True, True)
    assert (fix["fitting"]["results"], fix["options"][0]["same_results"]) == ("unchecked", None)


def test_the_search_ends_with_its_budget(tmp_path):
    fitted = make_fit(
        tmp_path, WIDE + "    model(torch.randn(512, 8))\n", "6MiB", "--budget", "1e-9"
    )
    assert (fitted.status, fitted.fix["fitting"]["out_of_time"]) == (1, True)
    assert "`--budget` gives more" in fitted.text


@pytest.mark.slow
def test_the_change_may_be_to_the_command(tmp_path):
    source = """
    def total(rows):
        with torch.no_grad():
            return sum(map(float, map(torch.sum, map(model, data.split(rows)))))
    data = torch.randn(512, 8)
    print(f"{total(int(sys.argv[2])):.2f}")
    """
    fitted = make_fit(tmp_path, WIDE + source, "6MiB", arguments=["--batch-size", "512"])
    assert (fitted.fix["proved"], fitted.fix["patch"]) == (True, "")
    assert fitted.fix["command"][-2:] == ["--batch-size", "128"]


@pytest.mark.slow
def test_a_job_without_end_is_proved_as_far_as_it_ran_and_its_files_stay(tmp_path):
    source = """
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    while True:
        x = torch.randn(512, 8)
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.save(model.state_dict(), "model.pt")
    """
    write_script(tmp_path, WIDE + source)
    (tmp_path / "model.pt").write_text("mine")
    flags = ["--limit", "10MiB", "--seconds", "0", "--json", "fix.json"]
    done = whyoom(tmp_path, "fix", *flags, "train.py")
    fix = json.loads((tmp_path / "fix.json").read_text())["fix"]
    assert (fix["proved"], fix["after"]["status"]) == (True, None), done.stderr
    assert "the rest of the program" in done.stderr
    assert (tmp_path / "model.pt").read_text() == "mine"


@pytest.mark.slow
def test_a_program_that_runs_out_by_itself_needs_no_limit(tmp_path):
    source = """
        import resource
        import psutil
        import torch
        layers = [torch.nn.Linear(1, 8192), *[torch.nn.Tanh() for _ in range(16)]]
        model = torch.nn.Sequential(*layers, torch.nn.Linear(8192, 1))
        x = torch.randn(2048, 1)
        model(x[:2]).sum().backward()
        room = psutil.Process().memory_info().vms + (700 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        loss = model(x).square().mean()
        loss.backward()
    """
    write_script(tmp_path, source)
    done = whyoom(tmp_path, "fix", "--apply", "train.py")
    assert done.returncode == 0, done.stderr
    assert "its results are unchecked" in " ".join(done.stderr.split())
    assert run_alone(tmp_path).returncode == 0
