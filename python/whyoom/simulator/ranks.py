"""Turning a distributed job's command into that of its first rank."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.simulator.gpus import GpuSpec

_LAUNCHERS = ("torch.distributed.run", "torch.distributed.launch")
# Every other option of torchrun takes one value.
_SWITCHES = ("standalone", "module", "no-python", "run-path", "use-env", "virtual-local-rank")


@dataclass(frozen=True)
class OneRank:
    """What to run in `Simulation(gpus, one_rank=True)`, with `variables` in its environment."""

    command: list[str]
    variables: dict[str, str]
    gpus: GpuSpec


def one_rank(command: Sequence[str], gpus: GpuSpec) -> OneRank:
    """Rank 0 of `torchrun ... train.py`, or of `python train.py` as if run on each of the GPUs.

    A count of GPUs decides what torchrun's options leave open. Without one, they give the count.
    """
    if Path(command[0]).name == "torchrun":
        return _from_torchrun(sys.executable, command[1:], gpus, passes_rank=False)
    if len(command) > 2 and command[1] == "-m" and command[2] in _LAUNCHERS:
        return _from_torchrun(command[0], command[3:], gpus, command[2].endswith("launch"))
    variables = _variables(gpus.per_machine, gpus.count) if gpus.count > 1 else {}
    return OneRank(list(command), variables, gpus)


def spans_machines(command: Sequence[str], gpus: GpuSpec) -> bool:
    """Whether it is torchrun's command for a job that has ranks on other machines too."""
    is_torchrun = Path(command[0]).name == "torchrun" or not set(command[2:3]).isdisjoint(
        _LAUNCHERS
    )
    variables = one_rank(command, gpus).variables if is_torchrun else {}
    return variables.get("WORLD_SIZE") != variables.get("LOCAL_WORLD_SIZE")


def _from_torchrun(
    python: str, arguments: Sequence[str], gpus: GpuSpec, passes_rank: bool
) -> OneRank:
    options, program = _split(arguments)
    per_node = options.get("nproc-per-node", "gpu")
    # Of an elastic range, the fewest machines need the most memory on each.
    machines = _number(options.get("nnodes", "1").partition(":")[0])
    if per_node in ("gpu", "auto"):
        processes = min(gpus.per_machine, max(gpus.count // machines, 1))
    else:
        processes = _number(per_node)
    # One machine's command, if it fills the machine, stands for that of all the others.
    fills_machine = "nnodes" not in options and processes >= min(gpus.per_machine, 8)
    world = max(gpus.count, processes) if fills_machine else processes * machines
    if 1 < gpus.count < world:
        raise WhyoomError(f"torchrun would start {world} ranks, but there are {gpus.count} GPUs")
    if passes_rank and "use-env" not in options:
        program.insert(1, "--local-rank=0")
    start = [] if "no-python" in options else [python, *["-m"] * ("module" in options)]
    return OneRank([*start, *program], _variables(processes, world), GpuSpec(gpus.gpu, world))


def _split(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """torchrun's options, under their full names where they matter, and the program's command."""
    options: dict[str, str] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        word, equals, value = rest.pop(0).partition("=")
        if word == "--":
            break
        name = "module" if word == "-m" else word.removeprefix("--").replace("_", "-")
        known = [each for each in (*_SWITCHES, "nproc-per-node", "nnodes") if each.startswith(name)]
        name = known[0] if len(known) == 1 else name
        is_complete = equals or name in _SWITCHES or re.fullmatch(r"-\w.+", word)
        options[name] = value if is_complete or not rest else rest.pop(0)
    if not rest:
        raise WhyoomError("the torchrun command names no program")
    return options, rest


def _number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text.strip()):
        raise WhyoomError(f"{text!r} is not a number of processes or machines for torchrun")
    return int(text)


def _variables(per_machine: int, world: int) -> dict[str, str]:
    """What torchrun gives to rank 0."""
    return {
        **dict.fromkeys(["RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK"], "0"),
        "WORLD_SIZE": str(world),
        "ROLE_WORLD_SIZE": str(world),
        "LOCAL_WORLD_SIZE": str(per_machine),
        "GROUP_WORLD_SIZE": str(-(-world // per_machine)),
        "ROLE_NAME": "default",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_MAX_RESTARTS": "0",
    }
