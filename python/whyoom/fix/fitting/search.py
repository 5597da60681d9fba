"""Finds the cheapest changes that bring the peak under a target, one peak after the other."""

import contextlib
from collections.abc import Iterator, Sequence

from whyoom.fix.fitting.agreement import Verdict
from whyoom.fix.fitting.change import Change, Cost
from whyoom.fix.fitting.transformations import propose
from whyoom.fix.fitting.trials import Measured, Trials
from whyoom.fix.source import Unpatchable
from whyoom.thresholds import AT_PEAK_SHARE, MOST_FRESH_STARTS, STRONGER_SHARE


class Search:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._tolerated = Verdict.UNCHECKED
        self.target = trials.room.target
        # The keys of changes that are not to be tried.
        self.banned: set[str] = set()
        # The lowest so far that keeps the results.
        self.best = trials.original

    def fits(self, measured: Measured) -> bool:
        return not measured.fault and not measured.ran_out and measured.peak <= self.target

    def _measure(self, changes: Sequence[Change], purpose: str | None = None) -> Measured | None:
        """None if it cannot be written, fails, or changes the results."""
        try:
            measured = self._trials.measure(changes, purpose)
        except Unpatchable:
            return None
        is_sound = not measured.fault and measured.agreement.verdict <= self._tolerated
        return measured if is_sound and measured.profile else None

    def _helps(self, before: Measured, after: Measured) -> bool:
        """Two places may reach the same height, so it is enough that the peak has moved."""
        old, new = (self._trials.evidence(each, self.target) for each in (before, after))
        if not (old and new) or self.fits(after):
            return self.fits(after)
        if before.ran_out and (not after.ran_out or new.profile.progress > old.profile.progress):
            return True
        has_moved = old.place_of_peak != new.place_of_peak and not before.ran_out
        is_lower = after.peak < AT_PEAK_SHARE * before.peak
        # Only a second such change can show that the first was of use.
        earlier = self._known_peak(before.changes[:-1]) if before.changes else None
        was_lower = not earlier or before.peak < AT_PEAK_SHARE * earlier
        is_free = after.changes[-1].cost is Cost.FREE
        return is_lower or (has_moved and after.peak < before.peak and (was_lower or is_free))

    def _strengthened(self, current: Measured, index: int) -> Measured:
        while not self.fits(current):
            changes, stronger = list(current.changes), None
            with contextlib.suppress(Unpatchable):
                stronger = changes[index].stronger()
            if not stronger:
                break
            changes[index] = stronger
            after = self._measure(changes, stronger.what)
            if not after or not self._helps(current, after):
                break
            is_spent = not after.ran_out and after.peak > STRONGER_SHARE * current.peak
            current = after
            if is_spent:
                break
        return current

    def proposals(self, current: Measured) -> list[Change]:
        evidence = self._trials.evidence(current, self.target)
        taken = self.banned | {change.key for change in current.changes}
        return [
            change
            for change in (propose(evidence) if evidence else ())
            if change.key not in taken and (self._trials.is_whole or not change.doubt)
        ]

    def _may_be_applied(self, change: Change) -> bool:
        """Where results cannot be compared, nothing would show that they differ."""
        is_blind = self._trials.original.ran_out or self._trials.room.device.gpus
        return change.cost < (Cost.UNSURE_PARTS if is_blind else Cost.OTHER_RESULTS)

    def _alone(self, current: Measured, key: str) -> Measured | None:
        """A change that fails after others, as when it takes away a variable that one of those
        deletes, may do better in their place."""
        failed = self._trials.measured[-1:]
        if not (current.changes and failed and failed[0].fault):
            return None
        twins = [each for each in self.proposals(self._trials.original) if each.key == key]
        return self._measure(twins[:1]) if twins else None

    def _step(self, current: Measured, wrong: set[str]) -> Measured | None:
        for change in filter(self._may_be_applied, self.proposals(current)):
            if change.key not in wrong:
                after = self._measure([*current.changes, change])
                if not after:
                    wrong.add(change.key)
                    after = self._alone(current, change.key)
                if after and self._helps(current, after):
                    return self._strengthened(after, -1)
        for index in range(len(current.changes) - 1):
            if (after := self._strengthened(current, index)) is not current:
                return after
        return None

    def _descend(self, wrong: set[str]) -> Measured:
        current = self._trials.original
        while not self.fits(current) and (after := self._step(current, wrong)):
            current = after
            if (current.ran_out, current.peak) < (self.best.ran_out, self.best.peak):
                self.best = current
        return current

    def find(self) -> Measured | None:
        """An early change can stand in a better one's way, so it starts afresh without that."""
        for self._tolerated in Verdict.UNCHECKED, Verdict.DRIFTS:
            avoided: set[str] = set()
            for _ in range(MOST_FRESH_STARTS):
                found = self._descend(set(avoided))
                if self.fits(found):
                    return found
                rewrites = [each for each in found.changes if each.cost > Cost.FREE]
                if not rewrites:
                    break
                avoided.add(rewrites[0].key)
            if all(each.agreement.verdict is not Verdict.DRIFTS for each in self._trials.measured):
                break
        return None

    def _known_peak(self, changes: Sequence[Change]) -> int | None:
        keys = [change.what for change in changes]
        runs = [self._trials.original, *self._trials.measured]
        return next((each.peak for each in runs if [c.what for c in each.changes] == keys), None)

    def lighter(self, found: Measured) -> Iterator[Measured]:
        """Each is lighter than the one before, and still fits. The last change was needed."""
        for change in found.changes[-2::-1]:
            rest = [each for each in found.changes if each is not change]
            if (after := self._measure(rest, f"without: {change.what}")) and self.fits(after):
                yield (found := after)
        for index, change in reversed(list(enumerate(found.changes))):
            before, later = found.changes[:index], found.changes[index + 1 :]
            without = self._known_peak([*before, *later]) or self._trials.original.peak
            share = (without - AT_PEAK_SHARE * self.target) / max(without - found.peak, 1)
            for weaker in change.weaker(share):
                after = self._measure([*before, weaker, *later], f"only {weaker.what}")
                if after and self.fits(after):
                    yield (found := after)
                    break
