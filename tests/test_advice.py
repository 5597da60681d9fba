"""Advice and unproved patches follow from what was seen."""

import json

import pytest

from harness import record, whyoom, write_script

START = """
import collections, types, torch
torch.manual_seed(0)
model, args = torch.nn.Linear(256, 256), types.SimpleNamespace(size=4)
head = torch.nn.Linear(256, 8)
all_preds, stats, recent, total = [], {}, collections.deque(), 0
def log(name, value):
    stats.setdefault(name, []).append(value)
for step in range(80):
    out = model(torch.randn(64, 256))
    loss = out.pow(2).mean()
    loss.backward()
"""


def program(*lines):
    return START + "".join(f"    {line}\n" for line in lines)


def fix(folder, source):
    write_script(folder, source)
    whyoom(folder, "fix", "--json", "report.json", "train.py")
    return json.loads((folder / "report.json").read_text())


def test_values_that_are_the_bulk_get_no_advice_about_graphs_or_about_their_name(tmp_path):
    (finding,) = record(tmp_path, program("all_preds.append(out)")).findings
    assert finding["kind"] == "values-kept"
    assert "detach" not in finding["advice"] and "Trainer" not in finding["advice"]
    assert finding["likely_patch"] is None


@pytest.mark.parametrize(
    ("line", "patched"),
    [
        ("total += loss * args.size", "total += loss.item() * args.size"),
        ("all_preds.append(torch.cos(loss))", "all_preds.append(torch.cos(loss).item())"),
        ("all_preds.append((loss.sum(), args))", "(loss.sum().item(), args)"),
        ("all_preds.append((step, divmod(2, 1), loss))", None),
        ("log('a', loss); log('b', 0.5)", "(value.item() if torch.is_tensor(value) else value)"),
        ("recent.append(out.detach()); recent[-1]", None),
    ],
)
def test_an_unproved_patch_suits_the_types_on_its_line(tmp_path, line, patched):
    (finding,) = record(tmp_path, program(line)).findings
    patch = finding["likely_patch"]
    if patched:
        assert patched in patch["lines"][0]["source"]
    else:
        assert patch is None


@pytest.mark.slow
def test_several_leaks_are_mended_in_one_run(tmp_path):
    lines = ["total += loss * args.size", "all_preds.append(loss)", "log('a', out.detach()[0, :2])"]
    report = fix(tmp_path, program(*lines))
    assert report["fix"]["proved"]
    (attempt,) = report["fix"]["attempts"]
    assert len(attempt["changes"]) == 3


@pytest.mark.slow
def test_advice_that_fix_has_disproved_is_not_given_again(tmp_path):
    source = program("all_preds.append(head(out.detach()).exp().sum())")
    report = fix(tmp_path, source + "(sum(all_preds) + model.bias.sum()).backward()\n")
    assert not report["fix"]["proved"]
    (finding,), (remaining,) = report["findings"], report["fix"]["remaining"]
    assert finding["likely_patch"] is None
    assert finding["advice"] == remaining["advice"]
    assert "was tried, but it stops training" in finding["advice"]
    assert "detach" not in finding["advice"]
