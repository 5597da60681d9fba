"""GPUs as people name them, and a distributed job's command as that of one rank."""

import shlex
import sys

import pytest

from whyoom.errors import WhyoomError
from whyoom.simulator.gpus import parse_gpu, parse_gpus
from whyoom.simulator.ranks import one_rank

GIB = 2**30


@pytest.mark.parametrize(
    ("text", "name", "capability", "count", "per_machine"),
    [
        ("T4", "T4 16GB", 75, 1, 1),
        (" RTX 4090 ", "RTX 4090 24GB", 89, 1, 1),
        ("4090", "RTX 4090 24GB", 89, 1, 1),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB", 80, 1, 1),
        ("a100", "A100 40GB", 80, 1, 1),
        (" NVIDIA GeForce RTX 4060 Ti 16 GB", "RTX 4060 Ti 16GB", 89, 1, 1),
        ("rtx3060", "RTX 3060 12GB", 86, 1, 1),
        ("Tesla T4", "T4 16GB", 75, 1, 1),
        ("A6000", "RTX A6000 48GB", 86, 1, 1),
        ("8 gb", None, 86, 1, 1),
        ("24GiB", None, 86, 1, 1),
        ("8xH100", "H100 80GB", 90, 8, 8),
        ("2 x a100-80gb", "A100 80GB", 80, 2, 2),
        ("4\N{MULTIPLICATION SIGN}24GB", None, 86, 4, 4),
        ("64XNVIDIA H100 80GB HBM3", "H100 80GB", 90, 64, 8),
    ],
)
def test_spellings(text, name, capability, count, per_machine):
    gpus = parse_gpus(text)
    assert (gpus.gpu.name, gpus.gpu.capability) == (name, capability)
    assert (gpus.count, gpus.per_machine) == (count, per_machine)
    assert gpus.gpu.architecture.shared_kib_per_block >= 64


def test_memory_is_the_stated_size_or_a_little_under_the_box():
    assert parse_gpu("24GiB").total_memory == parse_gpu("24GiB").capacity == 24 * GIB
    assert 79 * GIB < parse_gpu("H100").total_memory < 80 * GIB
    assert 11.5 * GIB < parse_gpu("RTX 3060").total_memory < 12 * GIB
    assert (parse_gpu("H100").generation, parse_gpu("24GiB").generation) == (9, 0)


@pytest.mark.parametrize("text", ["", "8x", "0xT4", "2x2xT4", "Z9", "8xT4 99GB", "9" * 20 + "xT4"])
def test_nonsense_is_refused(text):
    with pytest.raises(WhyoomError):
        parse_gpus(text)


@pytest.mark.parametrize(
    ("command", "gpus", "expected", "world", "per_machine"),
    [
        ("python a.py -m", "64xH100", "python a.py -m", 64, 8),
        (
            "torchrun --nproc-per-node 8 --nnodes 8 a.py --nnodes 3",
            "H100",
            "PY a.py --nnodes 3",
            64,
            8,
        ),
        ("/env/bin/torchrun --nproc_per_node=8 a.py", "64xH100", "PY a.py", 64, 8),
        ("torchrun --standalone --nproc 2 -r3 -m pkg.a 'b c'", "8xT4", "PY -m pkg.a 'b c'", 2, 2),
        ("torchrun --nnodes 2:4 --rdzv-id 1 --nproc-per-node gpu a.py", "16xT4", "PY a.py", 16, 8),
        ("torchrun --no-python -- ./a.sh", "4xT4", "./a.sh", 4, 4),
        (
            "py -m torch.distributed.launch --nproc_per_node 4 a.py b",
            "T4",
            "py a.py --local-rank=0 b",
            4,
            4,
        ),
    ],
)
def test_the_first_rank_of_a_job(command, gpus, expected, world, per_machine):
    rank = one_rank(shlex.split(command), parse_gpus(gpus))
    assert rank.command == [sys.executable if w == "PY" else w for w in shlex.split(expected)]
    assert rank.gpus.count == int(rank.variables["WORLD_SIZE"]) == world
    assert (rank.variables["RANK"], rank.variables["LOCAL_WORLD_SIZE"]) == ("0", str(per_machine))


def test_a_script_on_one_gpu_is_not_distributed():
    assert one_rank(["python", "a.py"], parse_gpus("T4")).variables == {}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("--nnodes 2", "names no program"),
        ("--nproc-per-node many a.py", "not a number"),
        ("--nproc-per-node 8 a.py", "8 ranks, but there are 4 GPUs"),
    ],
)
def test_a_wrong_torchrun_command_is_refused(arguments, error):
    with pytest.raises(WhyoomError, match=error):
        one_rank(["torchrun", *arguments.split()], parse_gpus("4xT4"))
