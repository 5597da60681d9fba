"""Tries changes, and changes on top of those that helped, until a patch is proved."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator

from whyoom.fix.comparison import Results, compare
from whyoom.fix.comparison.outcome import Outcome
from whyoom.fix.disproved import withdraw_advice
from whyoom.fix.likely import combine, for_each_line, surest_change
from whyoom.fix.patch import Patch
from whyoom.fix.proof import Attempt, Standard, judge
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Alters, Case, Change, holder_key
from whyoom.fix.runner import Runner, TrialRun
from whyoom.report.model import FindingData
from whyoom.thresholds import HELPFUL_SHARE_LEFT, MORE_ATTEMPTS_FOR_BETTER, MOST_ATTEMPTS


def _identities(findings: list[FindingData]) -> set[tuple[str, str | None]]:
    return {(finding["kind"], finding["holder"]) for finding in findings}


def _is_better(now: list[FindingData], before: list[FindingData]) -> bool:
    """Results that are collected on purpose still grow once their graphs are gone, but slowly."""
    rates = [sum(finding["bytes_per_iteration"] for finding in each) for each in (now, before)]
    is_slower = len(now) <= len(before) and rates[0] < HELPFUL_SHARE_LEFT * rates[1]
    return is_slower or _identities(now) < _identities(before)


def _uncovers_another(attempt: Attempt, earlier: list[FindingData], since: Patch) -> bool:
    """Another holder, or another line that feeds the same one."""
    blames = [finding["blame"] for finding in earlier if finding["blame"]]
    lines = {attempt.patch.moved_line(blame["file"], blame["line"], since) for blame in blames}
    return _identities(attempt.findings) != _identities(earlier) or any(
        finding["blame"] and finding["blame"]["line"] not in lines for finding in attempt.findings
    )


def _has_mended(attempt: Attempt, changes: list[Change]) -> bool:
    """Whether none of the holders that the changes were for is left."""
    left = {
        holder_key({**finding, "holders": finding["holders"][index:]})
        for finding in attempt.findings
        for index in range(max(len(finding["holders"]), 1))
    }
    return not attempt.fault and not left & {change.holder for change in changes}


def _is_final(attempt: Attempt) -> bool:
    differs = attempt.results and Outcome.DIFFERENT in attempt.results.outcomes
    return attempt.proved and (not differs or attempt.alters > Alters.NOTHING)


class Search:
    def __init__(
        self, runner: Runner, standard: Standard, on_attempt: Callable[[Attempt], None]
    ) -> None:
        self._runner = runner
        self._standard = standard
        self._on_attempt = on_attempt
        self._allowed = MOST_ATTEMPTS
        self._seen: set[bytes] = set()
        self._unpatched: dict[str, TrialRun] = {}
        self.attempts: list[Attempt] = []

    def _run_unpatched(self, purpose: str, capped: bool) -> TrialRun:
        """Once for each purpose."""
        purpose = f"unpatched{'' if capped else ' and without the limit'}, {purpose}"
        if purpose not in self._unpatched:
            enough = functools.partial(self._standard.is_enough, Patch())
            self._unpatched[purpose] = self._runner.run(purpose, Patch(), enough, capped=capped)
        return self._unpatched[purpose]

    def _compare(self, changes: tuple[Change, ...], after: TrialRun) -> Results:
        """A run that --limit ended before any result gives way to one without the limit."""
        alters, before = max(change.alters for change in changes), self._standard.before
        was_capped = self._runner.limit and before.report["end"]["how"] == "out-of-memory"
        results = compare(before, after, None, alters)
        is_blank = not results.were_compared or (after.values and not before.values)
        capped = not (was_capped and is_blank)
        if not capped:
            before = self._run_unpatched("for results to compare with", capped)
            results = compare(before, after, None, alters)
        if Outcome.DIFFERENT not in results.outcomes or alters is Alters.GRADIENTS:
            return results
        again = self._run_unpatched("again, to see what differs anyway", capped)
        return compare(before, after, again, alters)

    def _attempt(self, changes: tuple[Change, ...], patch: Patch, new: int = 1) -> Attempt:
        enough = functools.partial(self._standard.is_enough, patch)
        whats = Counter(change.what for change in changes[-new:])
        said = (what + (f" ({times} places)" if times > 1 else "") for what, times in whats.items())
        purpose = ("also " if changes[:-new] else "") + "; ".join(said)
        after = self._runner.run(purpose, patch, enough)
        if fault := self._standard.fault(patch, after):
            attempt = Attempt(changes, patch, after, fault)
        else:
            attempt = judge(changes, patch, after, self._compare(changes, after))
        self.attempts.append(attempt)
        self._on_attempt(attempt)
        return attempt

    def _mend_together(
        self, changes: tuple[Change, ...], patch: Patch, findings: list[FindingData]
    ) -> Iterator[Attempt]:
        """The surest change for each line, all in one run. Only those that should leave the
        results as they are take part, so that none can hide another's harm."""
        whole = self._standard.before.is_whole
        cases = [one for each in findings for one in for_each_line(Case(each, patch, whole))]
        for keep_tensors in False, True:
            surest = (surest_change(case, keep_tensors) for case in cases)
            harmless = (c for c in surest if c and c.edits and not (c.alters or c.doubt))
            chosen, extended = combine(patch, harmless)
            is_new = extended.diff() not in self._seen
            if len(chosen) < 2 or not is_new or len(self.attempts) >= self._allowed:
                return
            self._seen.add(extended.identity())
            attempt = self._attempt((*changes, *chosen), extended, len(chosen))
            yield attempt
            if attempt.findings and not attempt.fault:
                if _has_mended(attempt, chosen):
                    yield from self._explore(attempt.changes, extended, attempt.findings)
                return

    def _explore(
        self, changes: tuple[Change, ...], patch: Patch, findings: list[FindingData]
    ) -> Iterator[Attempt]:
        """One that helps, or that frees its own holder, is built on at once. One that only
        uncovers another finding waits until its rivals have failed."""
        yield from self._mend_together(changes, patch, findings)
        waiting = []
        for finding in findings:
            case = Case(finding, patch, self._standard.before.is_whole)
            for change, extended in candidates(case):
                if len(self.attempts) >= self._allowed:
                    return
                if extended.identity() in self._seen:
                    continue
                self._seen.add(extended.diff())
                attempt = self._attempt((*changes, change), extended)
                yield attempt
                if attempt.fault or attempt.ends_growth:
                    continue
                if len(attempt.findings) < len(findings) or _is_better(attempt.findings, findings):
                    yield from self._explore(attempt.changes, extended, attempt.findings)
                    return
                if change.needs and _has_mended(attempt, [change]):
                    yield from self._explore(attempt.changes, extended, attempt.findings)
                elif _uncovers_another(attempt, findings, patch):
                    waiting.append(attempt)
        for attempt in waiting:
            yield from self._explore(attempt.changes, attempt.patch, attempt.findings)

    def best(self, original: Patch) -> Attempt | None:
        """A proved patch; failing that, one that ends some findings or most of the growth.

        The findings that are left lose the advice that has failed.
        """
        report = self._standard.before.report
        best = self._best(original.owning(report["own_paths"]), report["findings"])
        withdraw_advice(report["findings"] + (best.findings if best else []), self.attempts)
        return best

    def _best(self, original: Patch, findings: list[FindingData]) -> Attempt | None:
        for attempt in self._explore((), original, findings):
            if _is_final(attempt):
                return attempt
            if attempt.ends_growth:
                self._allowed = min(self._allowed, len(self.attempts) + MORE_ATTEMPTS_FOR_BETTER)
        helpful = [
            attempt
            for attempt in self.attempts
            if not attempt.fault and _is_better(attempt.findings, findings)
        ]
        return min(helpful, key=lambda each: (len(each.findings), bool(each.doubt)), default=None)
