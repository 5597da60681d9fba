"""Holders in C++, resident memory and imports. The cases have one plain program of each kind."""

import json
import textwrap
from pathlib import Path

import pytest

from harness import record, whyoom, write_script
from judging import case_named, stored_report
from whyoom.fix.patch import Patch
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Case


def test_a_healthy_steps_casts_are_not_blamed_for_another_leak(tmp_path):
    source = """
    import ctypes, torch
    model = torch.nn.Linear(256, 256)
    for _ in range(40):
        with torch.autocast("cpu"):
            outputs = model(torch.randn(4, 256))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.randn(64, 64)))
    """
    (finding,) = record(tmp_path, source).findings
    assert finding["kind"] == "native-leak"


def test_emptying_a_cache_to_name_it_leaves_no_trace_and_an_error_gets_its_advice(tmp_path):
    source = """
    import torch
    model = torch.nn.Linear(256, 4)
    with torch.autocast("cpu"):
        for index in range(99):
            inputs = torch.randn(64, 256, requires_grad=True)
            inputs.log = open("log", "a")
            inputs.log.write(f"{index} ")
            model(inputs)
    """
    finding = record(tmp_path, source, "--limit", "5MiB").findings[0]
    assert (finding["kind"], finding["holder"]) == ("out-of-memory", "autocast's cache")
    assert "cache_enabled=False" in finding["advice"]
    written = (tmp_path / "log").read_text().split()
    assert len(written) == len(set(written))


def test_a_function_that_is_scripted_again_and_again_keeps_host_memory(tmp_path):
    source = """
    import torch
    for _ in range(60):
        @torch.jit.script
        def activate(x):
            y = x * torch.sigmoid(x) + torch.tanh(x)
            return (y - y.mean()) / (y.std() + 1e-5)
        activate(torch.randn(8, 64))
    """
    (finding,) = record(tmp_path, source).findings
    assert (finding["kind"], finding["memory"]) == ("scripts-kept", "host")
    assert finding["blame"]["line"] in (3, 4)
    patch = next(candidates(Case(finding, Patch(), True)))[1]
    assert "torch.jit" not in patch.source(tmp_path / "train.py").text


def test_only_a_cycle_through_a_pack_hook_gets_that_advice():
    (packed,) = stored_report("pack-hook-unused-branch.faulty")["findings"]
    (updated,) = stored_report("gate-applied-in-place.faulty")["findings"]
    assert "pack hook" in packed["advice"] and "in place" not in packed["advice"]
    assert "in place" in updated["advice"] and "pack hook" not in updated["advice"]


def test_an_update_through_a_view_saves_itself_too(tmp_path):
    source = """
    import torch
    model = torch.nn.Linear(64, 64)
    for _ in range(40):
        hidden = model(torch.randn(128, 64))
        hidden[:, :32] = hidden[:, 32:] * hidden[:, :32]
    """
    (finding,) = record(tmp_path, source).findings
    assert finding["holders"][0]["saves_itself"]


def test_imports_beside_a_leak_are_no_growth(tmp_path):
    source = """
    import importlib, torch
    model, kept = torch.nn.Linear(64, 64), []
    for index in range(40):
        kept.append(model(torch.randn(128, 64)).tolist())
        importlib.import_module(f"plugin_{index}")
    """
    for index in range(40):
        table = f"TABLE = {[(row, str(row)) for row in range(600)]}"
        write_script(tmp_path / "site-packages", table, f"plugin_{index}.py")
    opening = "\n    import sys, torch\n    sys.path.append('site-packages')"
    run = record(tmp_path, opening + source)
    assert [finding["holder"] for finding in run.findings] == ["kept[*]"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x += x * y", "x = x + x * y"),
        ("x *= 1 + y", "x = x * (1 + y)"),
        ("self.x -= x - y", "self.x = self.x - (x - y)"),
        ("x.addcmul_(x, y)", "x = x.addcmul(x, y)"),
    ],
)
def test_an_update_is_made_out_of_place(tmp_path, before, after):
    (finding,) = stored_report("gate-applied-in-place.faulty")["findings"]
    file = tmp_path / "a.py"
    file.write_text(f"def update(self, x, y):\n    {before}\n")
    finding["blame"] |= {"file": str(file), "line": 2}
    _, patch = next(candidates(Case(finding, Patch(), True)))
    assert patch.source(file).lines[1].strip() == after


@pytest.mark.slow
def test_a_variable_is_proved_where_a_line_in_the_script_comes_too_late(tmp_path):
    warm_up = """
    import torch
    torch.nn.Conv1d(16, 16, 3)(torch.randn(2, 16, 2000))
    """
    write_script(tmp_path, textwrap.dedent(warm_up), "warm_up.py")
    source = "import warm_up\n" + Path(case_named("clips-of-any-length"), "faulty.py").read_text()
    write_script(tmp_path, source)
    done = whyoom(tmp_path, "fix", "--apply", "--json", "report.json", "train.py")
    fix = json.loads((tmp_path / "report.json").read_text())["fix"]
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert (fix["proved"], fix["patch"], fix["applied"]) == (True, None, False)
    assert fix["environment"]["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] == "16"
    assert "start the program with `ONEDNN_PRIMITIVE" in " ".join(done.stderr.split())
    assert (tmp_path / "train.py").read_text() == source


@pytest.mark.simulated
def test_autocasts_cache_is_named_on_a_gpu(tmp_path):
    source = """
    import torch
    model = torch.nn.Linear(512, 32).cuda().requires_grad_(False)
    with torch.autocast("cuda"):
        for _ in range(40):
            model(torch.randn(32, 512, device="cuda", requires_grad=True)).sum().backward()
    """
    (finding,) = record(tmp_path, source, "--simulate", "24GiB", fresh=True).findings
    assert (finding["kind"], finding["memory"]) == ("autocast-cache", "cuda:0")
