"""`whyoom fit` from a CPU run, against the real peak on a GPU: `make test-gpu`."""

import json
import os
import sys
from pathlib import Path

import pytest

from harness import call, whyoom

pytestmark = pytest.mark.gpu
MODELS = Path(__file__).with_name("programs") / "models.py"
ON_GPU = {"CUDA_VISIBLE_DEVICES": "0"}
AIM = 0.10


def predict(folder, program, env):
    done = whyoom(folder, "fit", "--gpu", "H100", "--json", "fit.json", *program, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "fit.json").read_text())["fit"], done.stdout


@pytest.mark.parametrize("model", ["mlp", "conv", "transformer", "lstm", "inference"])
def test_a_cpu_run_predicts_the_peak_on_a_gpu(tmp_path, capsys, model):
    program = [str(MODELS), model, "32"]
    fit, _ = predict(tmp_path, program, {"OMP_NUM_THREADS": "4"})
    alone = call([sys.executable, *program], tmp_path, ON_GPU)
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


def test_a_run_on_a_gpu_is_replayed_as_it_was(tmp_path):
    fit, out = predict(tmp_path, [str(MODELS), "transformer", "32"], ON_GPU)
    real = json.loads(out)
    assert (fit["trial"]["ran_on"], fit["trial"]["kernels"]) == ("cuda", [])
    assert fit["allocated"]["likely"] == pytest.approx(real["allocated"], rel=0.02)
    assert real["allocated"] * 0.98 <= fit["reserved"] <= real["reserved"] * 1.05
