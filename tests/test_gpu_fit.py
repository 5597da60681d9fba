"""The estimate of `whyoom fit` from a CPU run, against the peak on a GPU."""

import json
import os
import sys
from pathlib import Path

import pytest

from devices import REAL, SM_90, on_each_gpu
from harness import call, whyoom, write_script

MODELS = Path(__file__).with_name("programs") / "models.py"
ON_THE_CPU = f"""
    import runpy, torch
    torch.cuda.is_available = lambda: False
    runpy.run_path({str(MODELS)!r})
"""
AIM = 0.10


@pytest.mark.parametrize("gpu", [gpu for gpu in on_each_gpu() if gpu.values[0] in (REAL, SM_90)])
@pytest.mark.parametrize("model", ["mlp", "conv", "transformer", "lstm", "inference"])
def test_a_cpu_run_predicts_the_peak_on_a_gpu(tmp_path, capsys, model, gpu):
    write_script(tmp_path, ON_THE_CPU)
    done = whyoom(tmp_path, "fit", "--gpu", "H100", "--json", "fit.json", "train.py", model, "32")
    assert done.returncode == 0, done.stderr
    fit = json.loads((tmp_path / "fit.json").read_text())["fit"]
    alone = call([sys.executable, MODELS, model, "32"], tmp_path, gpu.variables)
    assert alone.returncode == 0, alone.stderr
    real, predicted = json.loads(alone.stdout), fit["allocated"]
    error = predicted["likely"] / real["allocated"] - 1
    with capsys.disabled():
        low, likely, high = (predicted[key] >> 20 for key in ("low", "likely", "high"))
        figures = f"{likely} MiB ({low} to {high}) for {real['allocated'] >> 20} MiB"
        print(f"\n{model}: predicted {figures}: {error:+.1%}", file=sys.stderr)
    if results := os.environ.get("WHYOOM_TEST_RESULTS"):
        Path(results).mkdir(parents=True, exist_ok=True)
        text = json.dumps({"model": model, "error": error, "real": real, "fit": fit})
        Path(results, f"fit-{model}.json").write_text(text + "\n")
    assert fit["trial"]["ran_on"] == "cpu"
    assert predicted["low"] <= real["allocated"] <= predicted["high"]
    assert abs(error) <= AIM
