"""What a report says to do about a library's memory ends the growth, when it is really done."""

import json

import pytest

from harness import record
from judging import assert_quiet, case_named, stored_report
from whyoom.fix.patch import Patch
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Case

# For each case, the code that its advice quotes and that its first patch adds.
PATCHED = {
    "accelerate-prepare-per-trial": "accelerator.free_memory()",
    "atexit-keeps-trainers": "atexit.unregister",
    "cache-keyed-on-tensors": "maxsize",
    "gradient-hooks-pile-up": "handle.remove()",
    "itertools-cycle-batches": "itertools.chain.from_iterable(itertools.repeat(loader))",
    "profiler-whole-run": "torch.profiler.schedule(wait=1, warmup=1, active=3, repeat=1)",
    "pyplot-figures": "plt.close(fig)",
    "stale-hooks-quadratic": "handle.remove()",
    "torchmetrics-list-state": ".reset()",
}
# These get no patch. Their twins follow the advice: its words, and the code for them.
ADVISED = {
    "parameter-groups-added": ("Make a new optimizer", "optimizer = torch.optim.Adam("),
    "trainer-eval-logits": ("`preprocess_logits_for_metrics`", "preprocess_logits_for_metrics="),
}


def assert_growth_ends(folder, case, source, code):
    assert source.count(code) == (case / "faulty.py").read_text().count(code) + 1
    run = record(folder, source)
    assert run.status == 0, run.err
    assert_quiet(run.report)


@pytest.mark.parametrize("name", PATCHED)
def test_the_advice_and_the_patch_agree_and_work(tmp_path, name):
    case, script = case_named(name), tmp_path / "train.py"
    script.write_bytes((case / "faulty.py").read_bytes())
    (finding,) = stored_report(f"{name}.faulty")["findings"]
    assert PATCHED[name] in finding["advice"]
    finding = json.loads(json.dumps(finding).replace('"/case/train.py"', json.dumps(str(script))))
    _, patch = next(iter(candidates(Case(finding, Patch(), True))))
    assert_growth_ends(tmp_path, case, patch.source(script).data.decode(), PATCHED[name])


@pytest.mark.parametrize("name", ADVISED)
def test_the_advice_works(tmp_path, name):
    case, (words, code) = case_named(name), ADVISED[name]
    (finding,) = stored_report(f"{name}.faulty")["findings"]
    assert words in finding["advice"]
    assert_growth_ends(tmp_path, case, (case / "fixed.py").read_text(), code)
