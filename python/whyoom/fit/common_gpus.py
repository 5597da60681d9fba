"""`whyoom fit` with no GPU named: on which of the common ones does the job fit?"""

from collections.abc import Callable

from whyoom.fit.answer import CommonGpu, Fit, is_lower_bound
from whyoom.fit.verdict import Job, NoAnswerError, judge
from whyoom.simulator.gpus import Gpu, GpuSpec, parse_gpu

_NAMES = (
    *("RTX 4060", "RTX 3060", "T4", "RTX 5080", "L4", "RTX 4090", "RTX 5090"),
    *("A100 40GB", "L40S", "A100 80GB", "H100", "H200", "B200"),
)
MEASURED_ON = "A100"
# Older chips have no flash attention and no bfloat16, which can multiply the need.
_FIRST_MODERN_GENERATION = 8


def _row(gpu: Gpu, fit: Fit, confirmed: bool) -> CommonGpu:
    return {
        "gpu": gpu.name or "",
        "capacity": fit["capacity"],
        "fits": fit["fits"] and not is_lower_bound(fit),
        "sure": fit["sure"],
        "needs": fit["likely"],
        "confirmed": confirmed,
    }


def answer_for_common_gpus(job: Job, say: Callable[[str], None]) -> Fit:
    """The figures are those for the smallest that it fits on, or else for the largest."""
    trace = job.trace(GpuSpec(parse_gpu(MEASURED_ON)), ample=True)
    rows, answers = [], []
    for gpu in map(parse_gpu, _NAMES):
        fit = judge(trace, gpu)
        row = _row(gpu, fit, confirmed=False)
        if fit["simulated"] and row["fits"] and gpu.generation < _FIRST_MODERN_GENERATION:
            say(f"Running it again on the {gpu.name}, which has other kernels.")
            try:
                fit = judge(job.trace(GpuSpec(gpu), quiet=True), gpu)
                row = _row(gpu, fit, confirmed=True)
            except NoAnswerError as error:
                say(f"The {gpu.name} is left out: {error.cause}")
                continue
        rows.append(row)
        answers.append(fit)
    chosen = next((fit for fit, row in zip(answers, rows, strict=True) if row["fits"]), answers[-1])
    chosen["gpus"] = rows
    return chosen
