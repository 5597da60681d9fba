"""From runs of a job to whether it fits on one GPU."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from whyoom import _fit
from whyoom.errors import WhyoomError
from whyoom.fit.answer import Fit
from whyoom.fit.runner import Trace, trace_steps
from whyoom.fit.settings import read_allocator, read_workspace
from whyoom.secrets import mask_text
from whyoom.simulator.gpus import CONTEXT_BYTES, Gpu, GpuSpec
from whyoom.sizes import format_size

_AMPLE_BYTES = 4 * 2**40


@dataclass(frozen=True)
class Job:
    command: list[str]
    steps: int | None
    simulate: bool

    def trace(self, gpus: GpuSpec, *, ample: bool = False, quiet: bool = False) -> Trace:
        """With `ample`, simulated GPUs have the same chip, and more memory than any job needs."""
        if ample and self.simulate:
            capacity = max(_AMPLE_BYTES, 2 * gpus.gpu.capacity)
            gpus = replace(gpus, gpu=replace(gpus.gpu, name=None, capacity=capacity))
        return trace_steps(self.command, gpus, self.steps, simulate=self.simulate, quiet=quiet)


class NoAnswerError(WhyoomError):
    """The program failed, or did nothing that could be measured. `cause` is the short form."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause or message


def _last_error(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\w(Error|Exception)\b|error:", line)]
    return mask_text((errors or lines or [""])[-1])[:300]


def _replay(trace: Trace, gpu: Gpu, failing_step: int) -> Fit | None:
    allocator = read_allocator(os.environ)
    settings = (
        allocator["expandable"],
        allocator["max_split_size"],
        allocator["large_segment_size"],
        allocator["max_non_split_rounding"],
        tuple(allocator["divisions"]),
    )
    try:
        measured = json.loads(
            _fit.verdict(
                trace.recordings,
                gpu.total_memory,
                gpu.generation,
                settings,
                read_workspace(os.environ),
                (trace.gpu.total_memory, CONTEXT_BYTES) if trace.simulated else (0, 0),
                failing_step,
            )
        )
    except ValueError as error:
        raise WhyoomError(f"cannot read the trace of the run: {error}") from error
    unset = dict.fromkeys(["simulated", "largest", "search", "gpus", "options"])
    fit: Fit | None = measured and measured | unset | {"card": gpu.name, "allocator": allocator}
    return fit


def _has_doubts(fit: Fit) -> bool:
    simulated = fit["simulated"]
    return bool(simulated and (simulated["depends_on_values"] or simulated["unmodelled"]))


def judge(trace: Trace, gpu: Gpu, failing_step: int = 0) -> Fit:
    """`failing_step` is where an earlier run on that very GPU ran out of memory, if one did."""
    fit, status = _replay(trace, gpu, failing_step), trace.status
    cut_short = status != 0 and (not fit or fit["trial"]["end"] in ("ended", "unfinished"))
    # What a failed run had taken until then can still rule the GPU out.
    if cut_short and not (fit and fit["low"] > fit["capacity"]):
        how = f"ended with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise NoAnswerError(
            f"the program {how} before enough steps had run, so there is no answer",
            _last_error(trace.output) or f"it {how}",
        )
    if not fit and trace.unrecorded:
        raise WhyoomError(f"nothing was traced in {trace.unrecorded[0]}")
    if not fit:
        raise NoAnswerError("the program made no PyTorch tensors, so there is nothing to fit")
    trial = fit["trial"]
    if trial["unfollowed"] and trial["ran_on"] == "cpu":
        raise WhyoomError(f"the GPU's tensors cannot be traced with {trial['unfollowed']}")
    if cut_short:
        trial["end"] = "failed"
    elif trial["end"] == "unfinished":
        trial["end"] = "stopped"
    if trace.simulated and trial["ran_on"] == "cuda":
        simulated = fit["simulated"] = trace.simulated.copy()
        simulated["gpu"] = gpu.name or format_size(gpu.capacity)
        if _has_doubts(fit) or (trial["errors"] and fit["fits"]):
            fit["sure"] = False
    return fit


def measure_shortfall(job: Job, gpus: GpuSpec, failed: Fit) -> Fit:
    """What a job that ran out of memory needs. If no GPU gets it through, `failed` stands."""
    trace = job.trace(gpus, ample=True, quiet=True)
    try:
        fit = judge(trace, gpus.gpu, failed["trial"]["steps"] + 1)
    except NoAnswerError:
        return failed
    if fit["trial"]["ran_on"] == "cpu" or fit["trial"]["end"] == "out-of-memory":
        return failed
    fit["trial"]["own_limit"] = failed["trial"]["own_limit"]
    # What was unknown only after the error cannot have caused it.
    if not _has_doubts(failed):
        fit["sure"] = fit["low"] > fit["capacity"] or bool(fit["trial"]["own_limit"])
    return fit


def answer_for(job: Job, gpus: GpuSpec, say: Callable[[str], None]) -> Fit:
    # CUDA would not even start on a GPU that its context fills.
    fit = judge(job.trace(gpus, ample=gpus.gpu.total_memory <= CONTEXT_BYTES), gpus.gpu)
    if not fit["simulated"] or fit["trial"]["end"] != "out-of-memory":
        return fit
    say("It ran out of memory. Running it again on a larger GPU, to see how much it needs.")
    return measure_shortfall(job, gpus, fit)
