"""Multi-histogram reweighting (Ferrenberg and Swendsen, 1989), with jackknife errors.

Each point's ln Z is tied to its neighbour's by Bennett's acceptance ratio (1976), so no system of
equations grows with the scan. Energies here are excesses over the model's floor.

A result has a row for each *replica*: all the samples, and then all but each group of them.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from gpusw.analysis.estimates import ROUNDING, Estimate, allowing_for_skew, known_error
from gpusw.analysis.observables import Observable, Source, Variance
from gpusw.analysis.rare_phases import ENERGY, RarePhases
from gpusw.analysis.spectrum import GROUPS, SQUARES, Histogram, Spectrum, joined
from gpusw.analysis.spin_meters import spin_meter
from gpusw.graphs.graph import Graph
from gpusw.models import SpinModel
from gpusw.models.forms import Floats

REPLICAS = 1 + GROUPS
#: Neighbouring points are tied together if this share of their histograms, and this many samples,
#: are in common.
_LEAST_OVERLAP, _FEWEST_SHARED = 0.03, 10
#: A beta has support if its weights are spread over this many samples and this share of a point's.
_FEWEST_EFFECTIVE, _LEAST_EFFECTIVE_SHARE = 30, 0.1
#: Times the fourth root of the number of samples, this many bins lose far less than the errors.
_BINS_FOR_ONE_SAMPLE = 64
#: Bins and rounding may hide this share of the energy's variance, or this much of a log weight's.
_MOST_HIDDEN_SHARE, _MOST_HIDDEN = 2e-3, 1e-5
#: Past the hottest point, a flip that no sample shows may become at most e to this times likelier;
#: unless it costs so much, in log weight, that it still never happens.
_MOST_THAWING, _FROZEN = 2, 50
_MOST_NEWTON_STEPS = 100
_NUMBERS_AT_ONCE = 1 << 20


class Sampled(NamedTuple):
    """The samples at one temperature."""

    beta: float
    histogram: Histogram

    @classmethod
    def at(cls, beta: float, spectrum: Spectrum) -> "Sampled":
        whole = spectrum.merged()
        return cls(beta, whole.coarsened(_BINS_FOR_ONE_SAMPLE * whole.sums["count"].sum() ** 0.25))

    def spread(self) -> float:
        """The energy's standard deviation."""
        energies, counts = self.histogram.energies, self.histogram.sums["count"]
        deviations = energies - np.average(energies, weights=counts)
        return math.sqrt(np.average(deviations**2, weights=counts))

    def sizes(self) -> Floats:
        """The number of samples in each replica."""
        return _replicas(self.histogram.groups, self.histogram.sums["count"])


def overlapping_runs(model: SpinModel, points: Sequence[Sampled]) -> list["TiedPoints"]:
    """The points in order of beta, split wherever two neighbours have too little in common."""
    ordered = sorted(points, key=lambda point: point.beta)
    runs = [[(ordered[0], np.zeros(REPLICAS))]]
    for hot, cold in itertools.pairwise(ordered):
        if (ratio := _log_z_ratio(hot, cold)) is None:
            runs.append([(cold, np.zeros(REPLICAS))])
        else:
            runs[-1].append((cold, runs[-1][-1][1] + ratio))
    return [
        TiedPoints(model, [point for point, _ in run], np.array([log_z for _, log_z in run]))
        for run in runs
    ]


def jackknife_error(replicas: Floats) -> Floats:
    shifts = replicas[1:] - replicas[0]
    shifts -= shifts.mean(axis=0)
    error = known_error(replicas[0], np.sqrt((GROUPS - 1) * (shifts**2).mean(axis=0)))
    return allowing_for_skew(error, (GROUPS - 1) * (shifts**3).mean(axis=0) / error**2)


class _Pool(NamedTuple):
    """All the points' bins together."""

    energies: Floats
    hidden: Floats  # the variance of the energy that each bin may hide
    counts: Floats
    log_sampled: Floats  # ln of the sum over the points of n exp(-beta E) / Z
    sums: dict[str, Floats]  # for each bin and replica, over the replica's share of that sum


class _AtBetas(NamedTuple):
    """What an observable's formula needs of a model, at many temperatures at once."""

    graph: Graph
    beta: Floats


class TiedPoints:
    """Points in order of beta, each of which overlaps the next.

    ``log_z`` has a row for each, of each replica's ln Z relative to the first point.
    """

    def __init__(self, model: SpinModel, points: list[Sampled], log_z: Floats) -> None:
        self.model, self.points, self.log_z = model, points, log_z
        self.betas = np.array([point.beta for point in points])
        self._sizes = np.array([point.sizes() for point in points])

    def replicas(self, betas: Floats, observables: Mapping[str, Observable]) -> dict[str, Floats]:
        """Each observable, less its constant, at each beta; NaN where there is no support."""
        found = {name: np.full((REPLICAS, len(betas)), np.nan) for name in observables}
        columns = {column for it in observables.values() for column in it.columns}
        for some in _slices(len(betas), len(self._pool.energies)):
            at_betas = _AtBetas(self.model.graph, betas[some])
            with np.errstate(all="ignore"):
                means, effective = self._means(betas[some], columns)
                for name, it in observables.items():
                    values = it.value(at_betas, *(means[column] for column in it.columns))
                    found[name][:, some] = np.where(effective > 0, values, np.nan)
        return found

    def allowances(self, beta: float, observables: Mapping[str, Observable]) -> dict[str, float]:
        """How far a phase that is too rare to have shown could move each observable."""
        found = dict.fromkeys(observables, 0.0)
        rare_phases = RarePhases(self.model.replace(beta=beta))
        if rare_phases.rivals is None:
            return found
        columns = {ENERGY, *(column for it in observables.values() for column in it.columns)}
        columns |= {column.of for column in columns if isinstance(column, Variance)}
        with np.errstate(all="ignore"):
            means, [effective] = self._means(np.array([beta]), columns)
        mean = {column: replicas[0, 0] for column, replicas in means.items()}
        mean |= {it: (mean[it.of], mean[it]) for it in columns if isinstance(it, Variance)}
        rare_phases.discount_traps(mean[ENERGY])
        for name, it in observables.items() if effective else []:
            moments = [mean[column] for column in it.columns]
            found[name] = rare_phases.widened(Estimate(0.0, 0.0), it, moments, effective).error
        return found

    def _means(self, betas: Floats, columns: set[Source]) -> tuple[dict[Source, Floats], Floats]:
        """The columns' replicas; and how many samples each beta is worth, or 0 without support."""
        pool = self._pool
        logs = -np.outer(pool.energies, betas) - pool.log_sampled[:, None]
        weights = np.exp(logs - logs.max(axis=0))
        weights /= pool.counts @ weights
        totals = pool.sums["count"].T @ weights

        def mean(name: str, factors: Floats | float = 1.0) -> Floats:
            return pool.sums[name].T @ (weights * factors) / totals

        # Deviations from the likeliest energy, so that a large mean hides no variance.
        centres = pool.energies[(weights * pool.counts[:, None]).argmax(axis=0)]
        deviations = pool.energies[:, None] - centres
        shift = mean("count", deviations)
        variance = (mean("count", deviations**2) - shift**2).clip(0)
        means: dict[Source, Floats] = {"excess": centres + shift, Variance("excess"): variance}
        for column in columns - set(means):
            if isinstance(column, Variance):
                second = mean(SQUARES[column.of])
                spread = second - mean(column.of) ** 2
                means[column] = np.where(spread > ROUNDING * second, spread, 0)
            else:
                means[column] = mean(str(column))

        effective = 1 / (pool.counts @ weights**2)
        fewest = max(_FEWEST_EFFECTIVE, _LEAST_EFFECTIVE_SHARE * self._sizes[:, 0].min())
        hidden = (pool.counts * pool.hidden) @ weights
        is_sharp = (hidden <= _MOST_HIDDEN_SHARE * variance[0]) | (
            hidden * betas**2 <= _MOST_HIDDEN
        )
        return means, effective * ((effective >= fewest) & is_sharp & ~self._may_thaw(betas))

    def _may_thaw(self, betas: Floats) -> NDArray[np.bool_]:
        """Whether a term that is never broken in the samples may be broken at each beta."""
        costs = np.append(0, np.unique(spin_meter(self.model).flip_costs()))
        dearest_possible = costs[np.searchsorted(costs, _FROZEN / betas) - 1]
        return (self.betas[0] - betas) * dearest_possible > _MOST_THAWING

    @cached_property
    def _pool(self) -> _Pool:
        histograms = [point.histogram for point in self.points]
        rows = joined(histograms)
        widths = np.repeat([it.width for it in histograms], [len(it.levels) for it in histograms])
        middles, row_bin = np.unique(rows.levels + widths / 2, return_inverse=True)
        weights = rows.sums["count"]
        counts = np.bincount(row_bin, weights)
        off_middle = rows.sums["above"] - weights * (middles[row_bin] - rows.levels)
        energies = middles + np.bincount(row_bin, off_middle) / counts
        hidden = np.bincount(row_bin, weights * _hidden(widths, rows.levels)) / counts

        log_shares = np.log(self._sizes[:, 0]) - self.log_z[:, 0]
        changes = self._sizes / self._sizes[:, :1] * np.exp(self.log_z[:, :1] - self.log_z)
        log_sampled, corrections = np.empty(len(counts)), np.empty((len(counts), REPLICAS))
        for some in _slices(len(counts), len(self.betas)):
            logs = log_shares - np.outer(energies[some], self.betas)
            peaks = logs.max(axis=1)
            sampled = np.exp(logs - peaks[:, None]) @ changes
            log_sampled[some] = peaks + np.log(sampled[:, 0])
            with np.errstate(divide="ignore"):
                corrections[some] = sampled[:, :1] / sampled

        sums = {}
        for name in set(rows.sums) - {"above"}:
            keys = row_bin * REPLICAS + 1 + rows.groups
            left_out = np.bincount(keys, rows.sums[name], corrections.size).reshape(-1, REPLICAS)
            with np.errstate(invalid="ignore"):
                sums[name] = (left_out.sum(axis=1, keepdims=True) - left_out) * corrections
        return _Pool(energies, hidden, counts, log_sampled, sums)


def _log_z_ratio(hot: Sampled, cold: Sampled) -> Floats | None:
    """Each replica's ln (Z of ``cold`` / Z of ``hot``); None if they have too little in common."""
    rows = joined([hot.histogram, cold.histogram])
    energies, counts = rows.energies, rows.sums["count"]
    is_cold = np.arange(len(counts)) >= len(hot.histogram.levels)
    n_hot, n_cold = hot.sizes(), cold.sizes()

    # Enough of the hotter and of the colder samples must lie past one energy between them.
    distinct, level = np.unique(energies, return_inverse=True)
    hot_at, cold_at = np.bincount(level, counts * ~is_cold), np.bincount(level, counts * is_cold)
    hot_below, cold_above = np.cumsum(hot_at), np.cumsum(cold_at[::-1])[::-1]
    shares = np.minimum(hot_below / n_hot[0], cold_above / n_cold[0])
    enough = np.minimum(hot_below, cold_above) >= _FEWEST_SHARED
    if not (enough & (2 * shares >= _LEAST_OVERLAP)).any():
        return None

    # Newton's method finds the odds at which the chances of being cold add up to n_cold.
    gap, at_level = cold.beta - hot.beta, hot_at + cold_at
    centre = distinct[np.searchsorted(np.cumsum(at_level), n_cold[0])]
    log_odds = 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        chances = expit(log_odds - gap * (distinct - centre))
        doubts = chances * (1 - chances)
        step = (n_cold[0] - at_level @ chances) / (at_level @ doubts)
        if abs(step) < 1e-9:
            break
        log_odds += max(-1, min(step, 1))
    else:
        return None
    shared = at_level * doubts
    if gap**2 * np.average(_hidden(rows.width, distinct), weights=shared) > _MOST_HIDDEN_SHARE:
        return None
    # A replica differs so little that one more step serves it.
    expected = _replicas(rows.groups, counts * chances[level])
    slopes = _replicas(rows.groups, counts * doubts[level])
    return np.log(n_cold / n_hot) - gap * centre - (log_odds + (n_cold - expected) / slopes)


def _hidden(width: Floats | float, energies: Floats) -> Floats:
    """The variance that is lost to bins of this width, or to rounding."""
    return np.maximum(width, 2 * np.spacing(np.abs(energies))) ** 2 / 12


def _replicas(groups: NDArray[np.int64], values: Floats) -> Floats:
    """The sum of the values in each replica."""
    left_out = np.bincount(1 + groups, values, REPLICAS)
    return left_out.sum() - left_out


def _slices(length: int, numbers_each: int) -> Iterator[slice]:
    size = max(16, _NUMBERS_AT_ONCE // numbers_each)
    return (slice(first, first + size) for first in range(0, length, size))
