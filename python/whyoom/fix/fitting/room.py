"""How much a program has to fit in, and where it can be measured although it does not."""

from dataclasses import dataclass, replace

import psutil

from whyoom.fix.runner import Device, TrialRun
from whyoom.report.model import OutOfMemory, ReportData
from whyoom.simulator.gpus import CONTEXT_BYTES
from whyoom.sizes import format_size
from whyoom.thresholds import FREE_MEMORY_SHARE, ROOMY_GPU_FACTOR, USABLE_GPU_SHARE


def error_of(report: ReportData) -> OutOfMemory | None:
    return next((each["error"] for each in report["findings"] if "error" in each), None)


def ran_out(report: ReportData) -> bool:
    """Also if the program caught the error, or the kernel killed it."""
    return bool(error_of(report)) or report["end"]["how"] == "out-of-memory"


def grows(report: ReportData) -> bool:
    """Whether there is more to mend than the size of a step."""
    errors = [each.get("error") for each in report["findings"]]
    return any(not error or error["cause"] == "growth" for error in errors)


def host_room() -> int:
    return int(psutil.virtual_memory().available * FREE_MEMORY_SHARE)


@dataclass(frozen=True)
class Room:
    # Where the proof runs, and where the search does.
    device: Device
    roomy: Device
    on_gpu: bool
    # What the tensors may take, and what the user is told that there is.
    target: int
    description: str


def room_for(device: Device, failed: TrialRun) -> Room:
    error, peak = error_of(failed.report), failed.report["peak"]
    on_gpu = peak["device"] != "cpu"
    asked = error["allocated"] + error["requested"] if error else peak["bytes"]
    roomy = Device(None if on_gpu else max(host_room(), device.limit or 0))
    if device.gpus:
        gpu = device.gpus.gpu
        larger = replace(
            gpu, name=f"larger {gpu.name}", capacity=gpu.total_memory * ROOMY_GPU_FACTOR
        )
        roomy = Device(gpus=replace(device.gpus, gpu=larger))
    if device.limit:
        size, description = device.limit, f"the limit is {format_size(device.limit)}"
    elif device.gpus:
        size = gpu.total_memory - CONTEXT_BYTES
        description = f"the {gpu.name or 'GPU'} has {format_size(gpu.total_memory)}"
    elif on_gpu and error:
        size = min(
            filter(None, [error["allowed"], (error["reserved"] or asked) + (error["free"] or 0)])
        )
        description = f"the GPU has room for {format_size(size)}"
    else:
        size = min(asked if error else int(asked * FREE_MEMORY_SHARE), host_room())
        description = "the machine has less"
        roomy = Device(size)
    if on_gpu:
        used = [each for process in failed.report["processes"][:1] for each in process["devices"]]
        count = max(sum(each["device"] != "cpu" and each["peak"] > 0 for each in used), 1)
        size = int(size * USABLE_GPU_SHARE) * count
    return Room(device, roomy, on_gpu, size, description)
