"""Which Markov steps may continue an exact sample, and the cheapest chains of them."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpusw.models import Model, SpinModel
from gpusw.models.reductions import Unsuited
from gpusw.sampling.choice import AUTO, prepared
from gpusw.steps.costs import COSTS
from gpusw.steps.phases import has_plain_phases
from gpusw.steps.steppers import STEPPERS, MultiClusterStepper, Stepper, stepper_for

#: A run has so many exact samples, so that its error is itself known to 7%.
FEWEST_CHAINS = 100
#: A model that hides no slow phase makes do with so many, if that leaves this share of the cost.
FEWEST_DEAR_CHAINS, _SHARE_WITH_FEWER = 32, 0.7
#: They make so many draws in all. Each one's mean is then nearly normal, so that two errors still
#: cover about 95%.
_DRAWS_OF_DEAR_CHAINS = 1024
#: A chain's steps may cost this many times its exact start. Longer ones would save little, and
#: leave too few chains to share among threads.
_STEPS_PER_START = 20
_FEWEST_ROUNDS, _MOST_ROUNDS = 16, 1 << 14
#: About so many states share Python's part in a round.
_TYPICAL_STATES = 512
_BRANCHES = (1, 2, 4, 8, 16)
#: Steps must promise this share of the cost of an exact sample, or less.
_GAIN = 0.7
#: Learning whether a kind of step mixes may cost as much as so many exact samples.
_SAMPLES_PER_STUDY = 128
#: Forecasts for later sample numbers would call for studies that a run of chains never needs. So
#: they look as far as the first method gets in this time, within these limits.
_FORECAST_NANOSECONDS, _FEWEST_FORECAST_SAMPLES, _MOST_FORECAST_SAMPLES = 1e8, 1 << 8, 1 << 12


@dataclass(frozen=True)
class Continuation:
    """A chain is an exact sample, and ``branches`` runs of steps from it.

    Each run takes ``parting_steps``, and is then measured ``rounds`` times, after every ``stride``
    steps. Branches fill the bits of a vector where exact samples are too dear to.
    """

    kind: str
    stride: int
    rounds: int
    branches: int = 1
    #: About how many rounds lead from one independent state to the next.
    rounds_to_forget: float = math.inf
    #: Runs from one start would be much alike in these first steps.
    parting_steps: int = 0
    #: Whether all chains start from one exact sample. They are then not quite independent, which
    #: only a pilot can afford.
    shares_start: bool = False

    @property
    def steps(self) -> int:
        return self.branches * (self.parting_steps + self.stride * self.rounds)

    @property
    def draws(self) -> float:
        """A chain's independent chances of meeting a rare phase."""
        return max(1, self.branches * self.rounds / self.rounds_to_forget)


class Plan(NamedTuple):
    """So many exact samples, and how they go on if they do."""

    n: int
    continuation: Continuation | None = None

    @property
    def draws(self) -> float:
        return self.n * (self.continuation.draws if self.continuation else 1)


class ExactPrices(NamedTuple):
    """The nanoseconds that exact samples take, with their measuring."""

    #: One of the first few.
    early: float
    #: One of a large batch, and the set-up that makes it so cheap.
    late: float
    set_up: float

    def of(self, n: int) -> float:
        return min(n * self.early, self.set_up + n * self.late)


@dataclass(frozen=True)
class Route:
    """One kind of step, and its prices in nanoseconds."""

    kind: str
    stride: int
    rounds_to_forget: float
    #: A round, for each state. Fewer states than ``together`` cost as much as that many.
    round_price: float
    together: int
    starts: ExactPrices
    #: Whether `rounds_to_forget` can be relied on, since the model hides no slow change of phase.
    is_predictable: bool

    def going_on(self, rounds: int, branches: int = 1) -> Continuation:
        # In half the time to forget, the likeness of two branches falls to about a seventh.
        parting_steps = self.stride * round(self.rounds_to_forget / 2) if branches > 1 else 0
        return Continuation(
            self.kind, self.stride, rounds, branches, self.rounds_to_forget, parting_steps
        )

    def pilot(self, chains: int, rounds: int) -> Plan:
        """Where it is safe, steps part its chains for less than exact samples would cost."""
        going_on = self.going_on(rounds)
        if self.is_predictable:
            parting_steps = math.ceil(self.rounds_to_forget * self.stride)
            going_on = replace(going_on, parting_steps=parting_steps, shares_start=True)
        return Plan(chains, going_on)

    def price(self, plan: Plan) -> float:
        going_on = plan.continuation
        if going_on is None:
            return self.starts.of(plan.n)
        states = self.together * math.ceil(plan.n * going_on.branches / self.together)
        starts = 1 if going_on.shares_start else plan.n
        rounds = going_on.rounds + going_on.parting_steps / self.stride
        return self.starts.of(starts) + states * rounds * self.round_price

    def cheapest(self, independent: float, correlation: float, draws: float = 0) -> Plan:
        """Chains that are worth so many independent samples, and that make so many `Plan.draws`.

        ``correlation`` is between one round and the next.
        """
        plan = self._cheapest_of(FEWEST_CHAINS, self.starts.late, independent, correlation, draws)
        if not self.is_predictable:
            return plan
        # The margin is the noise in the variance that so few chains report.
        ample = independent * (1 + math.sqrt(2 / FEWEST_DEAR_CHAINS))
        draws = max(draws, _DRAWS_OF_DEAR_CHAINS)
        few = self._cheapest_of(FEWEST_DEAR_CHAINS, self.starts.early, ample, correlation, draws)
        return few if self.price(few) < _SHARE_WITH_FEWER * self.price(plan) else plan

    def _cheapest_of(
        self, fewest: int, start_price: float, independent: float, correlation: float, draws: float
    ) -> Plan:
        """With at least ``fewest`` chains, in whole vectors."""
        longest = _STEPS_PER_START * start_price / self.round_price
        longest = round(min(max(longest, _FEWEST_ROUNDS * self.rounds_to_forget), _MOST_ROUNDS))

        def chains_needed(rounds: int, branches: int) -> float:
            going_on = self.going_on(rounds, branches)
            parting = going_on.parting_steps // self.stride
            worth = chain_worth(rounds, branches, correlation, parting)
            return max(independent / worth, draws / going_on.draws)

        def shortest(branches: int) -> Plan:
            lengths = range(1, max(longest // branches, 1) + 1)
            chains = max(math.ceil(chains_needed(lengths[-1], branches)), fewest)
            chains += -chains % max(self.together // branches, 1)
            too_short = bisect.bisect_left(
                lengths, True, key=lambda rounds: chains_needed(rounds, branches) <= chains
            )
            return Plan(chains, self.going_on(lengths[too_short], branches))

        return min(map(shortest, _BRANCHES if self.together > 1 else (1,)), key=self.price)


def chain_worth(rounds: int, branches: int, correlation: float, parting: int = 0) -> float:
    """The independent samples that one chain is worth, if correlations decay exponentially.

    Each branch takes ``parting`` rounds before those that are measured.
    """
    # The mean correlation of a branch's states with the one before them, and with each other.
    with_last = correlation * (1 - correlation**rounds) / (rounds * (1 - correlation))
    within = (1 + correlation - 2 * with_last) / (rounds * (1 - correlation))
    with_start = with_last * correlation**parting
    return branches / (within + (branches - 1) * with_start**2)


def best_route(
    model: SpinModel, starts: ExactPrices, measuring: float, is_counted: bool
) -> Route | None:
    """The steps that should give independent states soonest, unless exact samples do.

    Parameters
    ----------
    measuring
        The nanoseconds that measuring one state takes.
    is_counted
        Whether a state's energy and magnetisation are all that is wanted of it.
    """
    best, to_beat = None, _GAIN * starts.late
    for stepper in _steppers(model):
        pause = _pause(stepper, measuring, is_counted)
        if stepper.step_nanoseconds + pause >= to_beat:
            continue
        forgetting = stepper.steps_to_forget(_SAMPLES_PER_STUDY * starts.late)
        if forgetting == math.inf:
            continue
        # The spacing that is best if correlations decay exponentially.
        stride = max(1, round((1.5 * forgetting**2 * pause / stepper.step_nanoseconds) ** (1 / 3)))
        stride = min(stride, math.ceil(forgetting))
        rounds_to_forget = 1 / math.tanh(stride / forgetting)
        round_price = pause + stride * stepper.step_nanoseconds
        if rounds_to_forget * round_price < to_beat:
            to_beat = rounds_to_forget * round_price
            best = Route(
                stepper.name, stride, rounds_to_forget, round_price, stepper.together, starts,
                has_plain_phases(stepper.problem),
            )  # fmt: skip
    return best


def counts_states(stepper: Stepper, is_counted: bool) -> bool:
    """Whether the step's own kernel measures all that is wanted."""
    return is_counted and isinstance(stepper, MultiClusterStepper) and stepper.counts_suffice


def _steppers(model: SpinModel) -> Iterator[Stepper]:
    for kind in STEPPERS:
        try:
            yield stepper_for(model, kind)
        except Unsuited:
            continue


def _pause(stepper: Stepper, measuring: float, is_counted: bool) -> float:
    """What it costs to stop a state and measure it."""
    if counts_states(stepper, is_counted):
        return COSTS.counted_state
    packing = COSTS.packing_site * stepper.problem.graph.n_nodes * (stepper.together > 1)
    return measuring + packing + COSTS.round / _TYPICAL_STATES


def exact_prices(model: Model, method: str, measuring: float) -> ExactPrices:
    """By the methods' own forecasts. Measuring a sample takes ``measuring`` nanoseconds."""

    def forecast(number: int) -> tuple[float, float]:
        """The set-up, and each sample."""
        if method == AUTO:
            found = prepared(model).stages(number + 1)[-1].forecast
            if found.sample < math.inf:
                return found.set_up, found.sample
        return 0, prepared(model).method(method, number).rough_nanoseconds

    early, unit = forecast(0)[1], COSTS.forecast_unit
    horizon = max(int(_FORECAST_NANOSECONDS / early), _FEWEST_FORECAST_SAMPLES)
    set_up, late = forecast(min(horizon, _MOST_FORECAST_SAMPLES))
    return ExactPrices(unit * early + measuring, unit * late + measuring, unit * set_up)
