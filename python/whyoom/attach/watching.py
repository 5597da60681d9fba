"""How long `whyoom attach` watches, when it is not told."""

from whyoom.report.model import ReportData

# A finding has to stand for this long, and for this many more iterations, to have its line traced.
_CONFIRM_SECONDS = 2
_CONFIRM_ITERATIONS = 8
# A quiet loop is watched for either pair of seconds and iterations. A slow leak needs some hundred
# iterations to show, and a slow loop would keep its user waiting for those.
_QUIET_ENOUGH = ((10, 300), (120, 30))
# How long to wait for one iteration: of a job that sleeps, and of one that uses this share of a
# processor or more.
_IDLE_SECONDS = 30
_BUSY_SECONDS = 600
_BUSY_SHARE = 0.2


def _iterations(report: ReportData) -> int:
    return sum(loop["iterations"] for loop in [*report["loops"], report["loop"]] if loop)


class Patience:
    """Is shown the report every so often, with the seconds since attaching and the job's time on
    the processor."""

    def __init__(self) -> None:
        self._found: tuple[float, int] | None = None
        self._progress: tuple[int, float, float] | None = None
        self._snapshots = 0
        self._rose_at = 0.0

    def is_enough(self, report: ReportData, seconds: float, cpu_seconds: float) -> bool:
        if self._stands_still(_iterations(report), seconds, cpu_seconds):
            return True
        if any(finding["lasting"] or "error" in finding for finding in report["findings"]):
            self._found = since, before = self._found or (seconds, _iterations(report))
            more = _iterations(report) - before
            return seconds - since >= _CONFIRM_SECONDS and more >= _CONFIRM_ITERATIONS
        self._found = None
        return self._is_quiet(report, seconds)

    def _stands_still(self, iterations: int, seconds: float, cpu_seconds: float) -> bool:
        if not self._progress or iterations != self._progress[0]:
            self._progress = iterations, seconds, cpu_seconds
        waited, used = seconds - self._progress[1], cpu_seconds - self._progress[2]
        return waited >= (_BUSY_SECONDS if used > _BUSY_SHARE * waited else _IDLE_SECONDS)

    def _is_quiet(self, report: ReportData, seconds: float) -> bool:
        """A heap snapshot means that memory reached new highs, so the wait doubles."""
        snapshots = sum(
            process["censuses"] - bool(process["inventory"]) for process in report["processes"]
        )
        if snapshots > self._snapshots:
            self._rose_at = seconds
        self._snapshots = snapshots
        loop = report["loop"]
        if not (loop and report["judged"]) or seconds < 2 * self._rose_at:
            return False
        return any(seconds >= wait and loop["iterations"] >= made for wait, made in _QUIET_ENOUGH)
