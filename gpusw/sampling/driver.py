"""Coupling from the past: the one loop over start times.

A unit's randomness is fixed by its number, so its samples do not depend on when it starts or on
what runs beside it. That leaves the driver free to learn start times and to size batches. It
returns only when every unit has coalesced.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpusw.errors import NotCoalescedError

Units = NDArray[np.int64]

#: One more sweep for all costs about as much as a restart for this share of the units saves.
_QUANTILE = 0.94
_ENOUGH_TIMES = 2048
_SCOUT_NANOSECONDS, BATCH_NANOSECONDS = 2e6, 5e8
_MAX_BATCH_UNITS = 1 << 22
#: A unit that fails usually needed so many times its start, and a first restart goes this far.
_USUAL_MISS, _NEAR_MISS = 1.15, 1.5
#: About how much of its last launch a restart leaves empty.
_PART_FILLED = 0.7
#: Where a launch is all or nothing: how many units go first, and how many launches pool their
#: failures, which then fill a few more.
_SCOUTS, _POOLED_LAUNCHES = 16, 96


class Schedule:
    """The start time, learned from how long earlier units took to coalesce."""

    def __init__(self, first_guess: int, learns: bool = True) -> None:
        self.start, self.learns = first_guess, learns
        self.times: Units = np.empty(0, np.int64)

    def learn(self, times: Units) -> None:
        if self.learns and len(times) and len(self.times) < _ENOUGH_TIMES:
            known = np.concatenate([self.times, times[:_ENOUGH_TIMES]])
            known.sort()
            quantile = int(known[int(_QUANTILE * len(known))])
            self.times, self.start = known, round(quantile * (1 + 0.4 / len(known)))

    def cheapest_start(self, units: int, at_once: int, lone_share: float) -> int:
        """For a launch that costs the same for up to ``at_once`` units, so that restarts are dear.

        A coupling time is the last of many small events, and so has about a Gumbel law.
        """
        if not self.learns or len(self.times) < _SCOUTS:
            return self.start
        variance = max(self.times.var() - 1 / 12, 0)  # less that of rounding up to whole sweeps
        scale = math.sqrt(6 * variance) / math.pi + 0.1
        mode = self.times.mean() - np.euler_gamma * scale
        starts = np.ceil(mode + scale * np.arange(-0.5, 16, 0.25)).clip(1)
        launches = np.full(len(starts), float(math.ceil(units / at_once)))
        for failed, then in ((1, _NEAR_MISS), (_NEAR_MISS, 2 * _NEAR_MISS)):
            failures = units * -np.expm1(-np.exp((mode - failed * starts - 0.5) / scale))
            pooled = failures / at_once - _PART_FILLED * np.expm1(-failures)
            launches += then * np.minimum(failures * lone_share, pooled)
        costs = starts * launches
        return int(starts[costs.argmin()])

    def after(self, failed: int, is_first: bool) -> int:
        """Most failures from a learned start are near misses."""
        return math.ceil(failed * (_NEAR_MISS if is_first and len(self.times) > 8 else 2))


@dataclass
class Driver:
    #: Run units from a start time; give each one's sweeps to coalesce, or 0.
    attempt: Callable[[Units, int], Units]
    #: About how many nanoseconds a unit adds to an attempt from this start time.
    cost: Callable[[int], float]
    #: How many units the device runs at once.
    at_once: int
    schedule: Schedule
    max_sweeps: int
    #: The error for a unit that did not coalesce.
    failure: Callable[[int], NotCoalescedError]
    #: Where `at_once` units cost no more than a few: what one costs alone, as a share of them all.
    lone_share: float = 0

    def run(self, first: int, end: int, report: Callable[[int], None]) -> None:
        """Finish the units from ``first`` to ``end``, reporting ``first`` plus the number done."""
        while first < end:
            size, sweeps = self._next_batch(end - first)
            units = np.arange(first, first + size)
            times = np.zeros(size, np.int64)
            step = self._batch(sweeps, BATCH_NANOSECONDS)
            for done in range(0, size, step):
                if done:
                    report(first + int(np.count_nonzero(times)))
                times[done : done + step] = self.attempt(units[done : done + step], sweeps)
            if np.count_nonzero(times) < size:
                # A restart's time is a fresh draw, and would hide how slow these units were.
                least = (times == 0) * math.ceil(_USUAL_MISS * sweeps)
                times = np.maximum(self._restart(units, times, sweeps, is_first=True), least)
            self.schedule.learn(times)
            first += size
            report(first)

    def _next_batch(self, left: int) -> tuple[int, int]:
        """How many units, and their start time. Batches are small until that has been learned."""
        schedule, known = self.schedule, len(self.schedule.times)
        sweeps = min(schedule.start, self.max_sweeps)
        size = self._batch(sweeps, BATCH_NANOSECONDS)
        if self.lone_share and schedule.learns and known < _SCOUTS:
            size = _SCOUTS - known
        elif self.lone_share:
            size = max(size, _POOLED_LAUNCHES * self.at_once)
            size = left if left < 2 * size else size
            cheapest = schedule.cheapest_start(size, self.at_once, self.lone_share)
            sweeps = min(cheapest, self.max_sweeps)
        elif schedule.learns and known < 256:
            size = min(size, max(self._batch(sweeps, _SCOUT_NANOSECONDS), self._whole(4 * known)))
        return min(size, left), sweeps

    def _restart(self, units: Units, times: Units, failed: int, is_first: bool = False) -> Units:
        """Fill in the times that are still 0 after an attempt from ``failed`` sweeps back."""
        if np.count_nonzero(times) == len(times):
            return times
        waiting = np.flatnonzero(times == 0)
        if failed >= self.max_sweeps:
            raise self.failure(int(units[waiting[0]]))
        sweeps = min(self.schedule.after(failed, is_first), self.max_sweeps)
        # Depth first, in bounded pieces, so that a hopeless run fails soon however large it is.
        size = self._batch(sweeps, BATCH_NANOSECONDS)
        if self.lone_share and not len(self.schedule.times):
            size = max(1, int(BATCH_NANOSECONDS / self.cost(sweeps)))  # scouts fill no launch
        for first in range(0, len(waiting), size):
            piece = waiting[first : first + size]
            times[piece] = self._restart(units[piece], self.attempt(units[piece], sweeps), sweeps)
        return times

    def _batch(self, sweeps: int, nanoseconds: float) -> int:
        return self._whole(min(int(nanoseconds / self.cost(sweeps)), _MAX_BATCH_UNITS))

    def _whole(self, units: int) -> int:
        return max(1, units // self.at_once) * self.at_once
