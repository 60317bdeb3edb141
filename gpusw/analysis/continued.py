"""Measuring the chains that continue a batch of exact samples."""

import functools
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpusw.analysis.batch import Batch
from gpusw.analysis.observables import Observable, are_standard
from gpusw.analysis.spin_meters import spin_meter
from gpusw.analysis.tally import Chunks, Tally
from gpusw.models import Model, Potts, SpinModel
from gpusw.models.forms import Floats
from gpusw.sampling.sampler import Request, Sampler
from gpusw.steps.costs import COSTS
from gpusw.steps.routes import (
    Continuation,
    ExactPrices,
    Route,
    best_route,
    counts_states,
    exact_prices,
)
from gpusw.steps.steppers import MultiClusterStepper, stepper_for
from gpusw.targets.cpu import Cpu

#: A kernel that counts its own states runs so many rounds in a launch.
_COUNTED_ROUNDS = 64
#: About the memory that one launch's counts of a state take, with their columns.
COUNTED_BYTES = 80 * _COUNTED_ROUNDS


class CountedBatch(Batch):
    """States of a uniform ferromagnet in no field, known only by two counts."""

    def __init__(self, model: SpinModel, ones: NDArray[np.int32], cuts: NDArray[np.int32]) -> None:
        super().__init__(model, Cpu(1), None, None)
        self._ones, self._cuts = ones.ravel(), cuts.ravel()
        self._coupling = float(model.unit_form()[0].couplings)

    @cached_property
    def scalars(self) -> dict[str, Floats]:
        m = (self.n_sites - 2 * self._ones) / self.n_sites  # colour 1 is the spin -1
        m2 = m * m
        excess = self._coupling * self._cuts
        return {"excess": excess, "m": m, "abs_m": np.abs(m), "m2": m2, "m4": m2 * m2}


def ways_for(
    request: Request, observables: Mapping[str, Observable]
) -> tuple[ExactPrices, Route | None]:
    """What exact samples cost with these observables, and the steps that should beat them."""
    model = request.single_model
    measuring = 0 if are_standard(observables) else COSTS.labelling_bond * model.graph.n_edges
    if not isinstance(model, SpinModel):
        return exact_prices(model, request.method, measuring), None
    measuring += spin_meter(model).nanoseconds
    exact = exact_prices(model, request.method, measuring)
    return exact, best_route(model, exact, measuring, _is_counted(model, observables))


def measure_chains(
    sampler: Sampler,
    tally: Tally,
    going_on: Continuation,
    first: int,
    count: int,
    on_device: bool,
    report: Callable[[int], None],
) -> Chunks:
    """The sums over chains ``first`` onwards. ``report`` gets how many chains' work is done."""
    request, target, rounds = sampler.request, sampler.target, going_on.rounds
    model, stepper = request.single_model, stepper_for(request.single_model, going_on.kind)
    if going_on.shares_start:
        starts, copies = sampler.draw(0, 1), count * going_on.branches
    else:
        starts = sampler.draw(first, count, lambda drawn: report(drawn // (rounds + 1)))
        copies = going_on.branches
    rows = sampler.rows(target.xp.repeat(starts, copies, axis=0), first * going_on.branches)
    del starts
    if going_on.parting_steps:
        stepper.advance(target, request.key("parting"), rows, going_on.parting_steps)

    def counted() -> Iterator[tuple[Batch, int]]:
        assert isinstance(stepper, MultiClusterStepper) and isinstance(model, SpinModel)
        for turn in range(0, rounds, _COUNTED_ROUNDS):
            turns = min(_COUNTED_ROUNDS, rounds - turn)
            key = request.key("steps", turn)
            ones, cuts = stepper.census(target, key, rows, going_on.stride, turns)
            yield CountedBatch(model, ones, cuts), turns

    def paused() -> Iterator[tuple[Batch, int]]:
        for turn in range(rounds):
            key = request.key("steps", turn)
            stepper.advance(target, key, rows, going_on.stride)
            get_bonds = functools.partial(sampler.bonds_of, rows.items, rows.first, key)
            yield Batch(model, target, rows.items, get_bonds), 1

    total, done = None, 0
    is_counted = counts_states(stepper, _is_counted(model, tally.observables))
    for batch, turns in counted() if is_counted else paused():
        chunks = tally.measure(batch, first, count, on_device, turns)
        if total is None:
            total = chunks
        else:
            total.add(chunks)
        done += turns
        report(count * (done + 1) // (rounds + 1))
    assert total is not None
    return total


def _is_counted(model: Model, observables: Mapping[str, Observable]) -> bool:
    """Whether a `CountedBatch` has their columns."""
    is_staggered = any("staggered" in str(it.columns) for it in observables.values())
    has_spins_of_one = isinstance(model, SpinModel) and model.palette.sum() == 0
    is_potts = isinstance(model, Potts)
    return are_standard(observables) and not is_staggered and (has_spins_of_one or is_potts)
