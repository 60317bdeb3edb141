"""How long a run must be to give a standard error.

Pilots on samples of their own decide, before the run begins. A run that looked at its own values
would stop sooner when it had missed a rare phase, and so be biased.
"""

import bisect
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from gpusw.errors import TooLargeError
from gpusw.kernels.randomness import MAX_SAMPLES
from gpusw.steps.rivals import Reach
from gpusw.steps.routes import FEWEST_CHAINS, ExactPrices, Plan, Route, chain_worth

#: The error of a variance is itself too uncertain on a hundred samples with long tails. So every
#: run makes this many draws, if they take no longer than that.
_AMPLE_SAMPLES, _UNNOTICED_NANOSECONDS = 2048, 3e7
#: A model that may have a rare phase gets this many, whatever they take.
_FEWEST_WITH_RIVALS = 512
_FIRST_PILOT = 64
#: Half the widest vector of states, which a narrower one holds whole.
_FIRST_SLICED_PILOT = 256
#: A pilot is enlarged, by at most this factor at once, until it is about this share of the run.
_MOST_GROWTH, _PILOT_SHARE = 16, 1 / 16
_MOST_SAMPLES_WITHOUT_SPREAD = 1 << 20
#: In the time that chains take to forget: the length of a first pilot's, and of the longest's.
_SHORTEST_CHAINS, _LONGEST_CHAINS = 3, 8
#: Chains speak for longer ones once each is worth so many independent samples.
_WELL_MIXED = 2.2
#: Correlations between rounds are found to one part in this.
_CORRELATIONS = 1 << 16


class Spread(NamedTuple):
    """What a pilot finds of the first observable, or of its worst entry."""

    #: The jackknife's error; NaN if all the values were equal.
    error: float
    reach: Reach


class Need(NamedTuple):
    """What the error that is wanted takes."""

    #: So many chains like the pilot's, or so many independent samples.
    n: float
    #: And at least so many chances of meeting a rare phase.
    draws: float


#: From a pilot's plan to what it shows is needed.
Trial = Callable[[Plan], Need]


def plan_for(
    error: float, exact: ExactPrices, route: Route | None, pilot: Callable[[Plan], Spread]
) -> Plan:
    """The run that should reach ``error`` soonest, by steps along the ``route`` or without."""
    unnoticed = FEWEST_CHAINS * _UNNOTICED_NANOSECONDS / exact.of(FEWEST_CHAINS)
    fewest = min(max(unnoticed, FEWEST_CHAINS), _AMPLE_SAMPLES)

    @functools.cache
    def trial(plan: Plan) -> Need:
        spread = pilot(plan)
        # A phase that the pilot missed may still show in the run, and would widen its error.
        unseen = spread.reach.unseen_error(plan.draws)
        found = unseen if math.isnan(spread.error) and unseen else math.hypot(spread.error, unseen)
        # The margin is the pilot's own noise.
        n = plan.n * min(found / error, 1e12) ** 2 * (1 + math.sqrt(2 / plan.n))
        draws = max(spread.reach.draws_for(error), fewest)
        if spread.reach.pulls:
            draws = max(draws, _FEWEST_WITH_RIVALS)
        if (most := max(draws, n)) > MAX_SAMPLES:
            raise TooLargeError(f"an error of {error:g} would take about {most:.0e} samples")
        return Need(n, draws)

    chains = _chains(route, trial) if route else None
    return chains or _independent(error, trial)


def _independent(error: float, trial: Trial) -> Plan:
    size = _FIRST_PILOT
    while True:
        need = trial(Plan(size))
        if math.isnan(need.n):
            # All were equal. An event as rare as 3 in that many moves a mean by about that share.
            if size >= min(3 / error, _MOST_SAMPLES_WITHOUT_SPREAD):
                return Plan(math.ceil(max(size, need.draws)))
            size *= 4
        elif (growth := _growth(size, max(need))) > 1:
            size *= growth
        else:
            return Plan(math.ceil(max(need)))


def _chains(route: Route, trial: Trial) -> Plan | None:
    """None if the pilots show that steps do not pay."""
    size = min(max(route.together, _FIRST_PILOT), _FIRST_SLICED_PILOT)
    forgetting = route.rounds_to_forget
    need = trial(route.pilot(size, 1) if route.is_predictable else Plan(_FIRST_PILOT))
    if math.isnan(independent := need.n):
        return None
    pilot = route.pilot(size, math.ceil(_SHORTEST_CHAINS * forgetting))
    plan = route.cheapest(independent, (forgetting - 1) / (forgetting + 1), need.draws)
    without_steps = route.price(Plan(math.ceil(max(need))))
    while route.price(pilot) + route.price(plan) < without_steps:
        assert pilot.continuation is not None
        need, rounds = trial(pilot), pilot.continuation.rounds
        if math.isnan(need.n):
            return None
        if (worth := independent / need.n) < _WELL_MIXED:
            pilot = route.pilot(pilot.n, 4 * rounds)
            continue
        correlation = _correlation(rounds, worth)
        # The first pilot, being smaller, may have allowed for more of an unseen phase.
        plan = route.cheapest(min(independent, need.n * rounds), correlation, need.draws)
        assert plan.continuation is not None
        states = plan.n * plan.continuation.branches * plan.continuation.rounds
        growth = _growth(pilot.n * rounds, states)
        if growth == 1:
            return plan if route.price(plan) < without_steps else None
        longest = _LONGEST_CHAINS * (1 + correlation) / (1 - correlation)
        widening = max(1, round(growth * rounds / max(longest, rounds)))
        pilot = route.pilot(pilot.n * widening, math.ceil(growth * rounds / widening))
    return None


def _growth(pilot: float, run: float) -> int:
    """By what factor a pilot of this size must grow to speak for a run of that one."""
    return min(max(int(run * _PILOT_SHARE / pilot), 1), _MOST_GROWTH)


def _correlation(rounds: int, worth: float) -> float:
    """That between one round and the next, if so many are worth so many independent samples."""

    def is_enough(parts: int) -> bool:
        return chain_worth(rounds, 1, parts / _CORRELATIONS) <= worth

    return bisect.bisect_left(range(_CORRELATIONS - 1), True, key=is_enough) / _CORRELATIONS
