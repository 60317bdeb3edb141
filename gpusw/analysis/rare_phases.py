"""How far a phase that no sample has shown could move an estimate."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpusw.analysis.batch import Batch
from gpusw.analysis.estimates import Estimate
from gpusw.analysis.observables import Observable, Source, Variance, evaluate
from gpusw.arguments import to_host
from gpusw.errors import ArgumentError
from gpusw.kernels.run import Rows
from gpusw.methods.method import PILOT_KEY
from gpusw.models import Model, RandomCluster, SpinModel
from gpusw.models.forms import Floats
from gpusw.sampling.choice import prepared
from gpusw.steps.phases import has_plain_phases
from gpusw.steps.rivals import Reach, Rivals, rivals_of, unseen_weight
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Array, Target

#: The weight at which a phase's pull on a ratio is measured.
_SMALL_WEIGHT = 1e-3
#: A trapped state's log weight is far from the samples'. So many of their standard deviations
#: may be noise, and entropy may repay all but this share of the rest.
_THERMAL_NOISE, _TRUSTED_LOSS = 2, 0.5
#: The column by which traps are told from phases.
ENERGY = Variance("excess")

#: A column's mean; for a `Variance`, the mean and the variance.
Moments = Floats | tuple[float, float]


def may_have_traps(model: Model) -> bool:
    """Whether `RarePhases.discount_traps` has any use for the samples' energy."""
    return isinstance(model, SpinModel) and not has_plain_phases(prepared(model).problem)


class RarePhases:
    """A model's rivals, measured as samples are.

    Parameters
    ----------
    thorough
        As in `rivals_of`.
    device
        Where users' functions want their arrays, if not on the host.
    """

    def __init__(self, model: Model, thorough: bool = False, device: Target | None = None) -> None:
        self.model, self.thorough = model, thorough
        self.target, self.on_device = device or Cpu(1), device is not None
        self._batches: dict[range, Batch] = {}

    @functools.cached_property
    def rivals(self) -> Rivals | None:
        return rivals_of(self.model, self.thorough)

    def discount_traps(self, energy: Moments) -> None:
        """Lighten the quenches that ended far from the samples' `ENERGY`, as in a glass."""
        if self.rivals is None or not self.rivals.may_be_trapped.any():
            return
        assert isinstance(self.model, SpinModel)
        mean, variance = energy
        theirs = self._measure(range(len(self.rivals.states)), ENERGY)
        apart = np.abs(theirs - mean) - _THERMAL_NOISE * math.sqrt(max(variance, 0))
        losses = self.rivals.may_be_trapped * (self.model.beta * apart).clip(0)
        weights = np.minimum(self.rivals.most_weights, np.exp(-_TRUSTED_LOSS * losses))
        self.rivals = self.rivals._replace(most_weights=weights)

    def widened(
        self, found: Estimate, observable: Observable, means: Sequence[Moments], draws: float
    ) -> Estimate:
        """With an error no less than the shift that a phase absent from so many draws can bring."""
        if np.isnan(found.value).any():
            return found
        error = found.error
        for gaps, most_weights in self._gaps(observable, means):
            allowance = (gaps * unseen_weight(most_weights, draws)).max(axis=-1)
            # Where all the samples were equal, and the rivals are too, the error stays unknown.
            error = np.fmax(error, np.where(allowance > 0, allowance, np.nan))
        return dataclasses.replace(found, error=error if np.ndim(error) else float(error))

    def reach(self, observable: Observable, means: Sequence[Moments]) -> Reach:
        pulls = list[tuple[float, float]]()
        for gaps, most_weights in self._gaps(observable, means):
            widest = gaps.reshape(-1, len(most_weights)).max(axis=0, initial=0)
            pulls += zip(widest.tolist(), most_weights.tolist(), strict=True)
        return Reach(pulls)

    def _gaps(
        self, observable: Observable, means: Sequence[Moments]
    ) -> Iterator[tuple[Floats, Floats]]:
        """How far a unit of each rival's weight moves the observable, and its most weight.

        They come for some rivals at a time, which lie along the last axis.
        """
        if self.rivals is None:
            return
        value, moments = functools.partial(observable.value, self.model), means[0]
        # An array may be large, and a user's function need not be finite on a state that is no
        # sample. So those take one rival at a time.
        is_array = not isinstance(moments, tuple) and np.ndim(moments) > 0
        count = len(self.rivals.states)
        together = 1 if is_array or callable(observable.columns[0]) else count
        for first in range(0, count, together):
            some = range(first, first + together)
            with np.errstate(all="ignore"), contextlib.suppress(ArgumentError):
                theirs = [self._measure(some, column) for column in observable.columns]
                if isinstance(moments, tuple):
                    mean, variance = moments
                    gaps = value((theirs[0] - mean) ** 2 - variance)
                else:
                    ours = [np.asarray(mean)[..., None] for mean in means]
                    pulled = [
                        a + _SMALL_WEIGHT * (b - a) for a, b in zip(ours, theirs, strict=True)
                    ]
                    gaps = (value(*pulled) - value(*ours)) / _SMALL_WEIGHT
                yield np.where(np.isfinite(gaps), np.abs(gaps), 0), self.rivals.most_weights[some]

    def _measure(self, some: range, column: Source) -> Floats:
        assert self.rivals is not None
        with self.target.active():
            if some not in self._batches:
                # Each rival follows the first, so that it has a partner for an overlap.
                rows = [row for rival in some for row in (0, rival)]
                self._batches[some] = self._batch(self.target.xp.asarray(self.rivals.states[rows]))
            values = evaluate(self._batches[some], column, self.on_device)
            if callable(values):
                return np.asarray(to_host(values(slice(1, 2))), float)[..., None]
            return np.asarray(values[1::2], float)

    def _batch(self, states: Array) -> Batch:
        if isinstance(self.model, RandomCluster):
            return Batch(self.model, self.target, None, lambda: states)
        chosen = prepared(self.model)
        rows = Rows(
            states, 0, len(states), states.shape[1], chosen.problem.base, chosen.problem.step
        )
        return Batch(
            self.model,
            self.target,
            states,
            lambda: chosen.bond_drawer.draw(self.target, PILOT_KEY, rows),
        )
