"""How many samples give a standard error. Pilots decide, so that stopping adds no bias."""

import dataclasses
import math
from collections.abc import Callable

from gpusw.analysis.continuation import Continuation
from gpusw.analysis.streaming import Recipe
from gpusw.errors import TooLargeError
from gpusw.kernels.randomness import MAX_SAMPLES

FEWEST_CHAINS = 100
_FIRST_PILOT, _AMPLE_PILOT = 32, 1 << 12
#: A pilot is enlarged until it is about this share of the run that it plans.
_PILOT_SHARE = 1 / 16
_MOST_SAMPLES_WITHOUT_SPREAD = 1 << 20

#: The standard error that a recipe gives, on samples of the pilot's own.
Pilot = Callable[[Recipe], float]


def sized_for(error: float, recipe: Recipe, going_on: Continuation | None, pilot: Pilot) -> Recipe:
    if going_on is not None:
        independent = _needed(error, recipe, pilot, ample=_FIRST_PILOT)
        rounds = min(going_on.rounds, independent // FEWEST_CHAINS)
        if rounds >= 4:
            shortened = dataclasses.replace(going_on, rounds=rounds)
            recipe = dataclasses.replace(recipe, continuation=shortened)
    return dataclasses.replace(recipe, n=_needed(error, recipe, pilot, _AMPLE_PILOT))


def _needed(error: float, recipe: Recipe, pilot: Pilot, ample: int) -> int:
    size = _FIRST_PILOT
    while True:
        found = pilot(dataclasses.replace(recipe, n=size, spectrum=False))
        if math.isnan(found):
            # All were equal. An event as rare as 3 in that many moves a mean by about that share.
            if size >= min(3 / error, _MOST_SAMPLES_WITHOUT_SPREAD):
                return max(size, FEWEST_CHAINS)
            size *= 4
            continue
        # The margin is for the pilot's own noise.
        needed = size * min(found / error, 1e12) ** 2 * (1 + 2 / math.sqrt(size))
        if needed > MAX_SAMPLES:
            raise TooLargeError(f"an error of {error:g} would take about {needed:.0e} samples")
        if 2 * size >= min(needed * _PILOT_SHARE, ample):
            return max(math.ceil(needed), FEWEST_CHAINS)
        size = math.ceil(min(needed * _PILOT_SHARE, ample))
