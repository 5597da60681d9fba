"""`whyoom fit --largest`: the runs behind the search, and its answer."""

from collections.abc import Callable
from dataclasses import replace

import psutil

from whyoom.errors import WhyoomError
from whyoom.fit.answer import Fit, Tried, is_lower_bound
from whyoom.fit.search import Attempt, Measure, find_largest
from whyoom.fit.verdict import Job, NoAnswerError, judge, measure_shortfall
from whyoom.simulator.gpus import GpuSpec

PLACEHOLDER = "{n}"
# Gets the number of the run, what came of it, and the program's error if it failed.
Progress = Callable[[int, Tried, str | None], None]


def _job_with(job: Job, n: int) -> Job:
    words = [word.replace(PLACEHOLDER, str(n)) for word in job.command[1:]]
    return replace(job, command=[job.command[0], *words])


class _Runs:
    def __init__(self, job: Job, gpus: GpuSpec, progress: Progress) -> None:
        self._job = job
        self._gpus = gpus
        self._progress = progress
        self.answers: dict[int, Fit] = {}
        self.errors: dict[int, str] = {}
        self.tried: list[Tried] = []

    def __call__(self, n: int, ample: bool) -> Attempt:
        try:
            attempt = self._attempt(n, ample)
        except NoAnswerError as error:
            attempt, self.errors[n] = Attempt(n, None), error.cause
        needs = attempt.measure.need if attempt.measure else None
        self.tried.append(
            {"n": n, "fits": attempt.fits, "confirmed": attempt.confirmed, "needs": needs}
        )
        self._progress(len(self.tried), self.tried[-1], self.errors.get(n))
        return attempt

    def _attempt(self, n: int, ample: bool) -> Attempt:
        trace = _job_with(self._job, n).trace(self._gpus, ample=ample, quiet=True)
        fit = judge(trace, self._gpus.gpu)
        trial, fits = fit["trial"], fit["room"] >= 0
        confirmed = not (ample and fit["simulated"])
        trained = any(other["trial"]["trains"] for other in self.answers.values())
        if fits and trained and not trial["trains"]:
            raise NoAnswerError("it ran no backward(), as when a batch is larger than the data set")
        self.answers[n] = fit
        # A program that catches the error may get through by doing less than n.
        if is_lower_bound(fit) or trial["errors"]:
            return Attempt(n, False, confirmed)
        host = fit["host"] or fit["allocated"]["high"]
        measure = Measure(fit["likely"], fit["allocated"]["likely"], trial["traffic"], host)
        return Attempt(n, fits, confirmed, measure)


def answer_for_largest(job: Job, gpus: GpuSpec, progress: Progress) -> Fit:
    """The figures are those of the largest n that fits, or else of the smallest that ran."""
    runs = _Runs(job, gpus, progress)
    outcome = find_largest(runs, gpus.gpu.total_memory, psutil.virtual_memory().available)
    n = outcome.fitting or outcome.stopping
    if not n:
        numbers = ", ".join(map(str, runs.errors))
        raise WhyoomError(
            f"the program failed with each of n = {numbers}: {runs.errors[max(runs.errors)]}"
        )
    fit = runs.answers[n]
    if fit["simulated"] and fit["trial"]["end"] == "out-of-memory":
        fit = measure_shortfall(_job_with(job, n), gpus, fit)
    fit["largest"] = outcome.fitting if outcome.end in ("memory", "failure") else None
    fit["search"] = {
        "end": outcome.end,
        "n": n,
        "next": outcome.stopping if outcome.fitting else None,
        "error": runs.errors.get(outcome.stopping or 0),
        "runs": runs.tried,
    }
    return fit
