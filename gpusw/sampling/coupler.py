"""A coupling method on a device: its attempts, its start times, and why it fails if it does."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import to_host
from gpusw.errors import NotCoalescedError
from gpusw.graphs.graph import Graph
from gpusw.kernels.run import MEMBER_SHIFT, Rows
from gpusw.methods.attempts import new_run, watched
from gpusw.methods.coupling import PATIENCE_SITES, CouplingMethod
from gpusw.sampling.choice import Prepared
from gpusw.sampling.driver import Driver, Schedule, Units
from gpusw.targets.launch import Target

_MAX_SCHEDULES = 4096
_RAISE_THE_LIMIT = "To go on, raise max_sweeps."


class Members(NamedTuple):
    """Some of those for which a method was made."""

    places: Units  # among those
    numbers: Units  # in their family


class Coupler:
    """Without a ``max_sweeps``, making one fails if the method's pilot shows it to be hopeless.

    A method that ``is_named`` needs no pilot on a small graph, where its samples soon fail.
    """

    def __init__(
        self,
        prepared: Prepared,
        method: CouplingMethod,
        target: Target,
        seed: int,
        max_sweeps: int | None,
        is_named: bool = True,
    ) -> None:
        self.prepared, self.method, self.target, self.seed = prepared, method, target, seed
        self.max_sweeps = max_sweeps or method.default_max_sweeps
        fails_soon = is_named and method.problem.graph.n_nodes <= PATIENCE_SITES
        needs_pilot = max_sweeps is None and not fails_soon and method.may_stall
        if needs_pilot and (stall := method.pilot.stall()):
            raise self._hopeless(f"{method.name} stalls on this model: {stall}")
        self.schedule = self._shared_schedule()

    def fill(
        self,
        keys: NDArray[np.int64],
        rows: Rows,
        reached: Callable[[int], None],
        members: Members | None = None,
    ) -> None:
        """Fill a single model's rows, or those of some members of a family.

        ``reached`` gets a single model's sample number below which all are finished.
        """
        method, target = self.method, self.target
        start, end = rows.first, rows.first + rows.n_rows
        first_unit, end_unit = start // method.unit, -(-end // method.unit)
        per_member = end_unit - first_unit
        jobs = per_member * (1 if members is None else len(members.places))

        def attempt(numbers: Units, sweeps: int) -> Units:
            if members is None:
                # Only these units' rows, since a kernel's first use on a GPU copies all it gets.
                units, first = numbers, max(int(numbers[0]) * method.unit, start)
                items = rows.items[first - start : (int(units[-1]) + 1) * method.unit - start]
                theirs = Rows(items, first, len(items), rows.length, rows.base, rows.step)
            else:
                which, offsets = np.divmod(numbers - first_unit, per_member)
                units, theirs = (members.places[which] << MEMBER_SHIFT) + first_unit + offsets, rows
            run = new_run(target, keys, units, sweeps)
            with watched(target, run, method.name, method.n_elements, method.elements):
                method.attempt(target, run, theirs, len(units))
            return to_host(run.met)

        def failure(number: int) -> NotCoalescedError:
            if members is None:
                return self.failure(f"sample {max(number * method.unit, start)}")
            which, offset = divmod(number - first_unit, per_member)
            cause = self._cause(f"sample {first_unit + offset}")
            return self._error(f"member {members.numbers[which]}: {cause}", _RAISE_THE_LIMIT)

        at_once, lone_share = 1, 0.0
        if jobs > 1:
            idle = new_run(target, keys, np.empty(0, np.int64), 1)
            at_once = method.jobs_at_once(target, idle, rows, jobs)
            lone_share = method.lone_share(target, rows, jobs)
        driver = Driver(
            attempt,
            lambda sweeps: method.cost(sweeps) / target.cores,
            at_once,
            self.schedule,
            self.max_sweeps,
            failure,
            lone_share,
        )
        driver.run(
            first_unit, first_unit + jobs, lambda unit: reached(min(unit * method.unit, end))
        )

    def failure(self, what: str) -> NotCoalescedError:
        others_met = len(self.schedule.times) > 0
        if not others_met and (stall := self.method.pilot.stall(is_brief=True)):
            return self._hopeless(f"{self._cause(what)}; {stall}")
        advice = _RAISE_THE_LIMIT
        if better := self.prepared.better_than(self.method.name):
            advice = f"To go on, use method {better}, or raise max_sweeps."
        return self._error(self._cause(what), advice)

    def _cause(self, what: str) -> str:
        return f"{self.method.name}: {what} had not coalesced in {self.max_sweeps:,} sweeps"

    def _hopeless(self, cause: str) -> NotCoalescedError:
        advice = self.prepared.advice(self.method.name)
        if self.prepared.better_than(self.method.name):
            return self._error(cause, advice)
        advice += " Only a higher temperature, or a smaller or narrower graph, can help."
        return NotCoalescedError(f"{cause}. No sample is returned. {advice}", self.seed)

    def _error(self, cause: str, advice: str) -> NotCoalescedError:
        seed = f"Keep seed {self.seed}: trying seeds until one finishes biases the result."
        return NotCoalescedError(f"{cause}. No sample is returned. {advice} {seed}", self.seed)

    def _shared_schedule(self) -> Schedule:
        method, schedules = self.method, self.prepared.schedules
        if (likeness := method.likeness) is not None:
            schedules = method.problem.graph.derived(_no_schedules)
            if len(schedules) > _MAX_SCHEDULES:
                schedules.clear()
        key = (method.name, likeness)
        if key not in schedules:
            schedule = Schedule(
                max(method.first_guess, method.pilot.too_few_sweeps()), method.learns_start
            )
            schedule.learn(method.pilot.times())
            schedules.setdefault(key, schedule)
        return schedules[key]


def _no_schedules(graph: Graph) -> dict[Hashable, Schedule]:
    return {}
