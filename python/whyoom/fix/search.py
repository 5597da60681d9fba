"""Tries changes, and changes on top of those that helped, until a patch is proved."""

import functools
from collections.abc import Callable, Iterator

from whyoom.fix.patch import Patch
from whyoom.fix.proof import Attempt, Standard
from whyoom.fix.remedies import candidates
from whyoom.fix.remedies.case import Alters, Case, Change
from whyoom.fix.trial import Runner, Trial
from whyoom.words.phrases import Json

MOST_ATTEMPTS = 10
# Once a patch works but prints something else, this many more may look for one that does not.
_MORE_FOR_SAME_OUTPUT = 2
_SHARE_LEFT = 0.5


def _identities(findings: list[Json]) -> set[tuple[str, str | None]]:
    return {(finding["kind"], finding["holder"]) for finding in findings}


def _is_better(now: list[Json], before: list[Json]) -> bool:
    """Results that are collected on purpose still grow once their graphs are gone, but slowly."""
    rates = [sum(finding["bytes_per_iteration"] for finding in each) for each in (now, before)]
    is_slower = len(now) <= len(before) and rates[0] < _SHARE_LEFT * rates[1]
    return is_slower or _identities(now) < _identities(before)


def _uncovers_another(attempt: Attempt, earlier: list[Json], since: Patch) -> bool:
    """Another holder, or another line that feeds the same one."""
    blames = [finding["blame"] for finding in earlier if finding["blame"]]
    lines = {attempt.patch.moved_line(blame["file"], blame["line"], since) for blame in blames}
    return _identities(attempt.findings) != _identities(earlier) or any(
        finding["blame"] and finding["blame"]["line"] not in lines for finding in attempt.findings
    )


class Search:
    def __init__(
        self, runner: Runner, standard: Standard, on_attempt: Callable[[Attempt], None]
    ) -> None:
        self._runner = runner
        self._standard = standard
        self._on_attempt = on_attempt
        self._allowed = MOST_ATTEMPTS
        self._seen: set[bytes] = set()
        self.attempts: list[Attempt] = []

    @functools.cached_property
    def _again(self) -> Trial:
        enough = functools.partial(self._standard.is_enough, Patch())
        return self._runner.run("unpatched again, to see what differs anyway", Patch(), enough)

    def _attempt(self, changes: tuple[Change, ...], patch: Patch) -> Attempt:
        enough = functools.partial(self._standard.is_enough, patch)
        purpose = ("also " if changes[1:] else "") + changes[-1].what
        after = self._runner.run(purpose, patch, enough)
        attempt = self._standard.judge(changes, patch, after, lambda: self._again)
        self.attempts.append(attempt)
        self._on_attempt(attempt)
        return attempt

    def _explore(
        self, changes: tuple[Change, ...], patch: Patch, findings: list[Json]
    ) -> Iterator[Attempt]:
        """One that helps is built on at once. One that only uncovers another finding, as when
        two variables hold one graph, waits until its rivals have failed."""
        waiting = []
        for finding in findings:
            case = Case(finding, patch, self._standard.before.is_whole)
            for change, extended in candidates(case):
                if len(self.attempts) >= self._allowed:
                    return
                if extended.diff() in self._seen:
                    continue
                self._seen.add(extended.diff())
                attempt = self._attempt((*changes, change), extended)
                yield attempt
                if attempt.fault or attempt.proved:
                    continue
                if len(attempt.findings) < len(findings) or _is_better(attempt.findings, findings):
                    yield from self._explore(attempt.changes, extended, attempt.findings)
                    return
                if _uncovers_another(attempt, findings, patch):
                    waiting.append(attempt)
        for attempt in waiting:
            yield from self._explore(attempt.changes, attempt.patch, attempt.findings)

    def best(self, original: Patch) -> Attempt | None:
        """A proved patch; failing that, one that ends some findings or most of the growth."""
        findings = self._standard.before.report["findings"]
        for attempt in self._explore((), original, findings):
            if attempt.proved and (not attempt.changes_results or attempt.alters > Alters.NOTHING):
                return attempt
            if attempt.proved:
                self._allowed = min(self._allowed, len(self.attempts) + _MORE_FOR_SAME_OUTPUT)
        helpful = [
            attempt
            for attempt in self.attempts
            if not attempt.fault and _is_better(attempt.findings, findings)
        ]
        return min(helpful, key=lambda attempt: len(attempt.findings), default=None)
