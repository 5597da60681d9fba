"""The simulated GPU beside the real one that it stands for: `make test-gpu`."""

import json
import sys
from pathlib import Path

import pytest

from devices import REAL
from forking import ENVIRONMENT
from harness import call
from whyoom.errors import WhyoomError
from whyoom.simulator.gpus import Gpu, GpuSpec, parse_gpu
from whyoom.simulator.simulation import Simulation

pytestmark = pytest.mark.gpu
MODELS = Path(__file__).with_name("programs") / "models.py"
# What may separate the two peaks, where the simulator owns up to no guess.
TOLERANCE = 0.01
DESCRIBE = """
import json, torch
gpu = torch.cuda.get_device_properties(0)
capability = 10 * gpu.major + gpu.minor
print(json.dumps([gpu.name, gpu.total_memory, capability, gpu.multi_processor_count]))
"""


def output_of(folder, variables, *arguments):
    done = call([sys.executable, *arguments], folder, variables | REAL.variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """The GPU as users would name it, or as it describes itself if whyoom does not know it."""
    described = Gpu(*output_of(tmp_path_factory.mktemp("gpu"), {}, "-c", DESCRIBE))
    try:
        return parse_gpu(described.name)
    except WhyoomError:
        return described


@pytest.mark.parametrize("model", ["mlp", "conv", "transformer", "lstm", "inference"])
def test_the_simulated_peak_is_the_real_one(tmp_path, capsys, twin, model):
    real = output_of(tmp_path, {}, MODELS, model, "32")
    with Simulation(GpuSpec(twin)) as simulation:
        simulated = output_of(tmp_path, simulation.environment(ENVIRONMENT), MODELS, model, "32")
        unmodelled, guessed = simulation.unmodelled(), simulation.guessed()
    lines = [f"{model} on {twin.name}, PyTorch {real['torch']}"]
    lines += [
        f"{figure}: real {real[figure]:,}, simulated {simulated[figure]:,} bytes "
        f"({simulated[figure] / real[figure] - 1:+.2%})"
        for figure in ("allocated", "reserved")
    ]
    with capsys.disabled():
        print(
            "",
            "\n  ".join(lines + [f"guessed: {what}" for what in guessed]),
            sep="\n",
            file=sys.stderr,
        )
    assert unmodelled == []
    if not guessed:
        assert simulated["allocated"] == pytest.approx(real["allocated"], rel=TOLERANCE)
