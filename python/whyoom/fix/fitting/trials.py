"""The runs of the search: each measures a set of changes, and compares it with the original."""

import itertools
import signal
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from whyoom import thresholds
from whyoom.fix.fitting.agreement import Agreement, Verdict, agree
from whyoom.fix.fitting.change import Change, Cost, compose
from whyoom.fix.fitting.evidence import Evidence
from whyoom.fix.fitting.profile import Profile
from whyoom.fix.fitting.room import Room, error_of, ran_out
from whyoom.fix.patch import Patch
from whyoom.fix.runner import Device, Runner, TrialRun, Watch


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Measured:
    changes: tuple[Change, ...]
    patch: Patch
    trial: TrialRun
    # Why it says nothing of memory.
    fault: str | None = None
    agreement: Agreement = field(default_factory=Agreement)

    @cached_property
    def profile(self) -> Profile | None:
        return max(map(Profile, self.trial.profiles), key=lambda each: each.peak, default=None)

    @property
    def what(self) -> str:
        return "; ".join(change.what for change in self.changes)

    @property
    def is_lossy(self) -> bool:
        return any(change.cost is Cost.OTHER_RESULTS for change in self.changes)

    @property
    def ran_out(self) -> bool:
        return ran_out(self.trial.report)

    @property
    def peak(self) -> int:
        """Where it ran out, the least that it needs."""
        error = error_of(self.trial.report)
        if error:
            return error["allocated"] + error["requested"]
        return self.profile.peak if self.profile else self.trial.report["peak"]["bytes"]

    @property
    def updates(self) -> int:
        return max(map(len, self.trial.updates.values()), default=0)

    def slowdown(self, original: "Measured") -> float | None:
        """Of the time from one update to the next. A simulated GPU takes none."""
        series = [
            max(each.trial.updates.values(), key=len, default=[]) for each in (original, self)
        ]
        count = min(map(len, series))
        if count < thresholds.LEAST_UPDATES or self.trial.report["simulated"] or self.is_lossy:
            return None
        was, now = (
            statistics.median(b.seconds - a.seconds for a, b in itertools.pairwise(each[:count]))
            for each in series
        )
        return round(now / was - 1, 2) if was > 0 else None


def _failure(trial: TrialRun) -> str | None:
    if ran_out(trial.report) or not trial.status:
        return None
    if trial.status < 0:
        return f"the program died of {signal.strsignal(-trial.status)}"
    return f"the program failed: {trial.last_error or f'status {trial.status}':.200}"


class Trials:
    def __init__(
        self,
        runner: Runner,
        room: Room,
        patience: float,
        deadline: float,
        on_result: Callable[[Measured], None],
    ) -> None:
        """A long job is stopped after `patience` seconds, and all at `deadline`."""
        self._runner, self._patience, self._on_result = runner, patience, on_result
        self._unpatched = Patch()
        self._repeats: dict[bool, TrialRun] = {}
        self._cache: dict[tuple[bytes, str, int], Measured] = {}
        self._last_update = 0
        self.room, self.deadline = room, deadline
        self.measured: list[Measured] = []
        self.original: Measured

    def _run(self, purpose: str, patch: Patch, device: Device, watch: Watch) -> TrialRun:
        def is_enough(updates: int, backwards: int, seconds: float) -> bool:
            if time.monotonic() > self.deadline:
                raise OutOfTime
            return watch.is_enough(updates, backwards, seconds)

        if time.monotonic() > self.deadline:
            raise OutOfTime
        return self._runner.watch(purpose, patch, device, replace(watch, is_enough=is_enough))

    def _is_long(self, updates: int, backwards: int, seconds: float) -> bool:
        """The optimizer's state comes with the first update, and meets the activations after it."""
        is_steady = (
            updates >= thresholds.LEAST_UPDATES or not 0 < backwards < thresholds.MOST_BACKWARDS
        )
        return seconds >= self._patience and is_steady

    def _watch(self, last_update: int, profiled: bool) -> Watch:
        def is_enough(updates: int, backwards: int, seconds: float) -> bool:
            before = self.original.trial
            if before.is_whole and not self.original.ran_out:
                return (
                    seconds
                    > thresholds.PROOF_SLOWDOWN * before.seconds + thresholds.PROOF_SLACK_SECONDS
                )
            is_past = seconds > thresholds.PROOF_BEYOND_FAILURE * before.seconds
            return (
                is_past
                and updates >= self.original.updates
                and self._is_long(updates, backwards, seconds)
            )

        if not profiled:
            return Watch(is_enough, last_update)
        return Watch(is_enough, last_update, "gpu" if self.room.on_gpu else "cpu")

    def measure_original(self) -> Measured:
        """If the machine cannot hold it either, as far as it gets."""
        watch = replace(self._watch(0, profiled=True), is_enough=self._is_long)
        for device in self.room.roomy, Device(self.room.target, self.room.device.gpus):
            self.room = replace(self.room, roomy=device)
            trial = self._run(
                "unpatched, with room to measure each call", self._unpatched, device, watch
            )
            self.original = Measured((), self._unpatched, trial, _failure(trial))
            if self.original.profile and (trial.status or 0) >= 0:
                break
        self._on_result(original := self.original)
        if original.profile and (not self.is_whole or trial.seconds > thresholds.SHORT_RUN_SECONDS):
            last = original.profile.last_news(self.room.target) + thresholds.LEAST_UPDATES
            self._last_update = 0 if self.is_whole and last >= original.updates else last
        return original

    @property
    def is_whole(self) -> bool:
        return self.original.trial.is_whole and not self.original.ran_out

    @property
    def _last_of_proof(self) -> int:
        """One more than the original made, so that what follows its last is seen too."""
        is_cut = self.original.trial.status is None and self.original.updates
        return self.original.updates + 1 if is_cut else 0

    def lengthen(self) -> bool:
        """Lets the search's runs go as far as the proof's. False if they did already."""
        was, self._last_update = self._last_update, self._last_of_proof
        return was != self._last_update

    def evidence(self, measured: Measured, target: int) -> Evidence | None:
        error = error_of(measured.trial.report)
        command = measured.patch.command or self._runner.command
        if not measured.profile:
            return None
        return Evidence(
            measured.profile,
            measured.patch,
            command,
            target,
            error["requested"] if error else None,
            self.room.on_gpu,
        )

    def _repeated(self, profiled: bool) -> TrialRun:
        if profiled not in self._repeats:
            watch = self._watch(self._last_of_proof, profiled)
            purpose = "unpatched again, to see what differs anyway"
            self._repeats[profiled] = self._run(purpose, self._unpatched, self.room.roomy, watch)
        return self._repeats[profiled]

    def _compare(self, trial: TrialRun, is_meant_to_differ: bool) -> Agreement:
        before = self.original
        is_half = bool(before.profile and before.profile.is_half)
        if before.ran_out:
            # What it printed or saved about its error is no result.
            found = agree(replace(before.trial, status=1, output=[]), trial, None, is_half)
            return replace(found, is_partial=True)
        found = agree(before.trial, trial, self._repeats.get(True), is_half)
        if found.verdict < Verdict.DRIFTS or is_meant_to_differ:
            return found
        found = agree(before.trial, trial, self._repeated(profiled=True), is_half)
        if found.verdict < Verdict.DRIFTS or trial.profiles:
            return found
        # The proof has `torch.compile` on, which rounds and draws random numbers in its own way.
        plain = agree(self._repeated(profiled=False), trial, None, is_half)
        return min(found, plain, key=lambda each: each.verdict)

    def _judged(
        self, changes: Sequence[Change], patch: Patch, trial: TrialRun, last: int
    ) -> Measured:
        measured = Measured(tuple(changes), patch, trial, _failure(trial))
        is_early = trial.status is None and self.is_whole and not 0 < last <= measured.updates
        if is_early:
            measured = replace(
                measured, fault=f"the program had not ended after {trial.seconds:.0f} s"
            )
        if not measured.fault:
            comparable = replace(trial, status=1, output=[]) if measured.ran_out else trial
            measured = replace(measured, agreement=self._compare(comparable, measured.is_lossy))
        self._on_result(measured)
        return measured

    def patch_of(self, changes: Sequence[Change]) -> Patch:
        return compose(self._unpatched, self._runner.command, changes)

    def measure(self, changes: Sequence[Change], purpose: str | None = None) -> Measured:
        """Raises `Unpatchable` if the changes do not go together."""
        if not changes:
            return self.original
        patch = self.patch_of(changes)
        key = patch.diff(), str(patch.command), self._last_update
        if key not in self._cache:
            purpose = purpose or ("also " if changes[1:] else "") + changes[-1].what
            trial = self._run(purpose, patch, self.room.roomy, self._watch(self._last_update, True))
            self._cache[key] = self._judged(changes, patch, trial, self._last_update)
            self.measured.append(self._cache[key])
        return replace(self._cache[key], changes=tuple(changes))

    def prove(
        self, changes: Sequence[Change], purpose: str = "the patch, within the limit"
    ) -> Measured:
        """As the user will run it: within the limit, and without the profiler."""
        patch, last = self.patch_of(changes), self._last_of_proof
        trial = self._run(purpose, patch, self.room.device, self._watch(last, False))
        return self._judged(changes, patch, trial, last)

    def compare_on(
        self, device: Device, changes: Sequence[Change], smaller: Sequence[Change]
    ) -> Agreement:
        """A few real updates of both programs, each made `smaller` in the same way."""
        watch = Watch(lambda *so_far: so_far[2] > self._patience, thresholds.LEAST_UPDATES, "cpu")
        how = f"with {smaller[0].what}" if smaller else "on this machine"
        runs: list[Measured] = []
        for name, each in ("unpatched", smaller), ("the patch", [*changes, *smaller]):
            patch = self.patch_of(each)
            trial = self._run(f"{name}, {how}, for results to compare", patch, device, watch)
            runs.append(Measured(tuple(each), patch, trial))
            if trial.status or runs[-1].ran_out or not (trial.is_whole or trial.updates):
                return Agreement()
        is_half = bool(runs[0].profile and runs[0].profile.is_half)
        return agree(runs[0].trial, runs[1].trial, None, is_half)
