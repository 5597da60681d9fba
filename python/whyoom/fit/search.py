"""Looks for the largest n that fits, in few runs.

A run on a GPU of ample size measures the need of any n, and a curve through such measures leads
close to the answer. Runs on the true size then settle it, since only PyTorch's allocator can.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from whyoom.fit.answer import SearchEnd

# Batch norm refuses 1, and some sizes have a minimum or must divide evenly.
_STARTS = (2, 8, 96, 768)
_LONGEST_LEAP = 16
_MOST = 2**24
# Within this share of the GPU's size, or up to this n, a guess is worth a run on the true size.
_NEAR = 0.03
_SMALL = 32
# How fast the steps lengthen once such guesses keep missing.
_GALLOP = 4
# After this many, no verdict from a GPU of ample size is trusted.
_MOST_MISSES = 6


@dataclass(frozen=True)
class Measure:
    need: int
    allocated: int
    traffic: int
    host: int


@dataclass(frozen=True)
class Attempt:
    """`fits` is None if the program failed for another reason than the GPU's memory. A run that
    ran out has no measure."""

    n: int
    fits: bool | None
    confirmed: bool = True
    measure: Measure | None = None


@dataclass(frozen=True)
class Outcome:
    """`fitting` is the largest n that was seen to fit, and `stopping` the next one."""

    end: SearchEnd
    fitting: int | None
    stopping: int | None


class _Search:
    def __init__(self, capacity: int, free_ram: int) -> None:
        self._capacity = capacity
        self._free_ram = free_ram
        self._latest: dict[int, Attempt] = {}
        self._measures: dict[int, Measure] = {}
        self._true_runs = 0

    def add(self, attempt: Attempt, ample: bool) -> None:
        self._latest[attempt.n] = attempt
        self._true_runs += not ample and attempt.fits is not None
        if attempt.measure:
            self._measures[attempt.n] = attempt.measure

    def next(self) -> tuple[int, bool] | Outcome:
        """An n to try, and whether on a GPU of ample size."""
        ran = sorted(n for n, attempt in self._latest.items() if attempt.fits is not None)
        failed = sorted(self._latest.keys() - ran)
        if not ran:
            start = next((n for n in _STARTS if n not in failed), None)
            return (start, True) if start else Outcome("none", None, None)
        unit = _unit(ran, failed)
        stops = [n for n in ran if not self._latest[n].fits]
        high = min([*stops, *(n for n in failed if n > ran[0] and n % unit == 0)], default=None)
        fitting = max((n for n in ran if high is None or n < high), default=None)
        low = fitting or max((n for n in failed if n < ran[0]), default=0) // unit * unit
        if high is None:
            return self._beyond(low, unit, ran[0])
        is_open = high - low > unit
        doubtful = [n for n in (fitting, high) if n and not self._latest[n].confirmed]
        if doubtful and (not is_open or self._true_runs > _MOST_MISSES):
            return doubtful[0], False
        if is_open:
            return self._between(low, high, unit)
        return Outcome(
            "none" if not fitting else "memory" if high in stops else "failure", fitting, high
        )

    def _best_measures(self) -> list[int]:
        """Up to three, the nearest to the GPU's size first, and no neighbours: between those the
        allocator's rounding would swamp the slope."""
        best: list[int] = []
        for n in sorted(self._measures, key=lambda n: abs(self._measures[n].need - self._capacity)):
            if all(abs(n - other) > other / 10 for other in best):
                best.append(n)
        return best[:3]

    def _slope(self, n: int, m: int) -> float:
        """Tensors give a finer one than the need, which rises in whole segments."""
        here, there = self._measures[n], self._measures[m]
        rise = here.allocated - there.allocated
        if abs(rise) > 2 * _NEAR * self._capacity:
            rise = here.need - there.need
        return rise / (n - m)

    def _guess(self) -> float:
        """Where the line or parabola through the best measures meets the GPU's size."""
        best = self._best_measures()
        if len(best) < 2:
            return math.inf
        n, m = best[:2]
        room, slope = self._capacity - self._measures[n].need, self._slope(n, m)
        bend = max((slope - self._slope(m, best[2])) / (n - best[2]), 0) if best[2:] else 0
        slope += bend * (n - m)
        divisor = slope + math.sqrt(max(slope**2 + 4 * bend * room, 0))
        return n + 2 * room / divisor if divisor > 0 else math.inf

    def _is_far(self) -> bool:
        gaps = (abs(each.need / self._capacity - 1) for each in self._measures.values())
        return not self._true_runs and min(gaps, default=1) > _NEAR

    def _least_step(self, unit: int) -> int:
        return unit * int(_GALLOP ** max(self._true_runs - 2, 0))

    def _most_for_host(self) -> float:
        """The program's tensors on the host are real, so a leap must leave room for them."""
        first, last = min(self._measures), max(self._measures)
        host = self._measures[first].host
        if first == last:
            return first * max(self._free_ram / max(host, 1), 2)
        slope = (self._measures[last].host - host) / (last - first)
        spare = max(self._free_ram - host, self._free_ram / 4)
        return first + spare / slope if slope > 0 else math.inf

    def _beyond(self, low: int, unit: int, start: int) -> tuple[int, bool] | Outcome:
        top = self._measures[low]
        repeats = any(
            (each.allocated, each.traffic) == (top.allocated, top.traffic) and n <= low / 2
            for n, each in self._measures.items()
        )
        if repeats or low >= _MOST:
            return Outcome("flat", low, None)
        most = int(min(self._most_for_host(), low * _LONGEST_LEAP))
        n = int(min(max(self._guess(), low + self._least_step(unit)), most)) // unit * unit
        if n <= low or (n == most and most < low * (1 + _NEAR)):
            return Outcome("host", low, None)
        ample = self._is_far()
        # A multiple of the first n that ran meets whatever condition that one met.
        rounded = -(-n // start) * start
        if ample and rounded > most:
            rounded -= start
        return (rounded if ample and rounded > low else n), ample

    def _between(self, low: int, high: int, unit: int) -> tuple[int, bool]:
        guess, step = self._guess(), self._least_step(unit)
        slack = max(2 * unit, high * _NEAR)
        if high - low <= 2 * step or not low - slack <= guess <= high + slack:
            guess = math.sqrt(low * high) if 0 < 4 * low < high else (low + high) / 2
            step = unit
        n = max(int(min(max(guess, low + step), high - step)) // unit * unit, low + unit)
        return n, self._is_far() and n > _SMALL and self._latest[high].fits is not None


def _unit(ran: list[int], failed: list[int]) -> int:
    """Failures between numbers that ran show that the program takes only multiples of this."""
    holes = [n for n in failed if ran[0] < n < ran[-1]]
    common = math.gcd(*ran)
    divisors = (unit for unit in range(1, common + 1) if common % unit == 0)
    return next((unit for unit in divisors if all(hole % unit for hole in holes)), 1)


def find_largest(run: Callable[[int, bool], Attempt], capacity: int, free_ram: int) -> Outcome:
    """`run` takes n, and whether a GPU of ample size will do."""
    search = _Search(capacity, free_ram)
    while not isinstance(move := search.next(), Outcome):
        search.add(run(*move), move[1])
    return move
