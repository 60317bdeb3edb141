"""How many samples give a standard error. Pilots decide, so that stopping adds no bias."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from gpusw.analysis.continuation import FEWEST_CHAINS, Continuation, Route
from gpusw.analysis.streaming import Recipe
from gpusw.errors import TooLargeError
from gpusw.kernels.randomness import MAX_SAMPLES

_FIRST_PILOT, _AMPLE_PILOT = 32, 1 << 12
#: A pilot is enlarged until it is about this share of the run that it plans.
_PILOT_SHARE = 1 / 16
_MOST_SAMPLES_WITHOUT_SPREAD = 1 << 20
#: A pilot of chains has this share of the run's chains, and of their length.
_CHAINS_SHARE, _LENGTH_SHARE = 1 / 8, 1 / 12
_FEWEST_PILOT_CHAINS, _FEWEST_PILOT_ROUNDS = 48, 16
#: A pilot speaks for longer chains if each of its own is worth this many independent samples.
_WELL_MIXED = 5
_ROUTES_TRIED = 2

#: The standard error that a recipe gives, on samples of the pilot's own.
Pilot = Callable[[Recipe], float]
#: From a number of chains and how they go on, to how many of them the error needs.
Trial = Callable[[int, Continuation | None], float]


def sized_for(error: float, recipe: Recipe, routes: list[Route], pilot: Pilot) -> Recipe:
    @functools.cache
    def trial(size: int, going_on: Continuation | None) -> float:
        found = pilot(replace(recipe, n=size, continuation=going_on, spectrum=False))
        # The margin is for the pilot's own noise.
        needed = size * min(found / error, 1e12) ** 2 * (1 + 2 / math.sqrt(size))
        if needed > MAX_SAMPLES:
            raise TooLargeError(f"an error of {error:g} would take about {needed:.0e} samples")
        return needed

    if routes:
        independent = _independent(error, trial, ample=_FIRST_PILOT)

        def price(route: Route) -> float:
            run = route.cost(*route.cheapest(independent * route.rounds_per_sample))
            return run + route.cost(_FEWEST_PILOT_CHAINS, _FEWEST_PILOT_ROUNDS)

        for route in sorted(routes, key=price)[:_ROUTES_TRIED]:
            if price(route) < independent * route.start and (
                plan := _chains(route, independent, trial)
            ):
                return replace(recipe, n=plan[0], continuation=plan[1])
    return replace(recipe, n=_independent(error, trial, _AMPLE_PILOT))


def _independent(error: float, trial: Trial, ample: int) -> int:
    size = _FIRST_PILOT
    while True:
        needed = trial(size, None)
        if math.isnan(needed):
            # All were equal. An event as rare as 3 in that many moves a mean by about that share.
            if size >= min(3 / error, _MOST_SAMPLES_WITHOUT_SPREAD):
                return max(size, FEWEST_CHAINS)
            size *= 4
        elif 2 * size >= min(needed * _PILOT_SHARE, ample):
            return max(math.ceil(needed), FEWEST_CHAINS)
        else:
            size = math.ceil(min(needed * _PILOT_SHARE, ample))


def _chains(route: Route, independent: int, trial: Trial) -> tuple[int, Continuation] | None:
    """The number of chains and how they go on, unless the pilot shows that they do not pay."""
    chains, planned = route.cheapest(independent * route.rounds_per_sample)
    size = int(min(max(chains * _CHAINS_SHARE, _FEWEST_PILOT_CHAINS), _AMPLE_PILOT))
    rounds = max(int(planned * _LENGTH_SHARE), _FEWEST_PILOT_ROUNDS)
    while True:
        needed = trial(size, Continuation(route.kind, route.stride, rounds))
        worth = independent / needed
        if not worth > 2:
            return None
        if worth >= _WELL_MIXED or rounds >= planned:
            break
        rounds = min(4 * rounds, planned)
    longest = round(2 * rounds / _LENGTH_SHARE) if worth >= _WELL_MIXED else rounds
    chains, length = route.cheapest(needed * rounds, longest)
    length = max(length, 2)
    if route.cost(chains, length) > independent * route.start:
        return None
    return chains, Continuation(route.kind, route.stride, length)
