"""Multi-histogram reweighting (Ferrenberg and Swendsen, 1989), with jackknife errors."""

import itertools
from collections.abc import Sequence

import numpy as np

from gpusw.analysis.estimates import known_error
from gpusw.analysis.observables import resolve
from gpusw.analysis.spectrum import COLUMNS, GROUPS, Spectrum
from gpusw.models import SpinModel
from gpusw.models.forms import Floats

#: Neighbouring points are tied together if this share of their histograms, and this many samples,
#: are in common.
_LEAST_OVERLAP, _FEWEST_SHARED = 0.03, 10
#: A beta has support if its weights are spread over this many samples and this share of a point's.
_FEWEST_EFFECTIVE, _LEAST_EFFECTIVE_SHARE = 30, 0.1

Point = tuple[float, Spectrum]


def overlapping_runs(model: SpinModel, points: Sequence[Point]) -> list["Histograms"]:
    """The points in order of beta, split wherever two neighbours have too little in common."""
    ordered = sorted(points, key=lambda point: point[0])
    runs = [[ordered[0]]]
    for before, point in itertools.pairwise(ordered):
        if not overlap(before[1], point[1]):
            runs.append([])
        runs[-1].append(point)
    return [Histograms(model, run) for run in runs]


def overlap(first: Spectrum, second: Spectrum) -> bool:
    """Whether enough of the hotter and of the colder samples lie past one energy between them."""
    (hot_keys, hot), (cold_keys, cold) = first.merged(), second.merged()
    bins = np.union1d(hot_keys // GROUPS, cold_keys // GROUPS)
    hot_counts, cold_counts = (
        np.bincount(np.searchsorted(bins, keys // GROUPS), sums[0], len(bins))
        for keys, sums in ((hot_keys, hot), (cold_keys, cold))
    )
    hot_below, cold_above = np.cumsum(hot_counts), np.cumsum(cold_counts[::-1])[::-1]
    shares = np.minimum(hot_below / hot_below[-1], cold_above / cold_above[0])
    enough = np.minimum(hot_below, cold_above) >= _FEWEST_SHARED
    return bool((enough & (2 * shares >= _LEAST_OVERLAP)).any())


def jackknife_error(replicas: Floats) -> Floats:
    """The standard error, from a value on all the data followed by those without each group."""
    return known_error(replicas[0], replicas[1:].std(axis=0) * np.sqrt(len(replicas) - 2))


class Histograms:
    """The density of states from overlapping points. Results have a row for each replica."""

    def __init__(self, model: SpinModel, points: Sequence[Point]) -> None:
        self.model, self.betas = model, np.array([beta for beta, _ in points])
        parts = [spectrum.merged() for _, spectrum in points]
        keys, sums = np.concatenate([k for k, _ in parts]), np.hstack([s for _, s in parts])
        point = np.repeat(np.arange(len(parts)), [len(k) for k, _ in parts])
        self._bin = np.unique(keys // GROUPS, return_inverse=True)[1]
        self._group, self._sums = keys % GROUPS, sums
        totals = self._binned(-1)
        self.energies = totals[1] / totals[0] * model.graph.n_nodes
        groups = np.unique(self._group)
        # A lone group cannot be left out. Two equal replicas then make the errors unknown.
        self._left_out = [-1, *groups] if len(groups) > 1 else [-1, -1]
        self.smallest_point = np.bincount(point, sums[0]).min()

        mean_energies = np.bincount(point, sums[1]) / np.bincount(point, sums[0])
        slopes = (mean_energies[1:] + mean_energies[:-1]) / 2 * model.graph.n_nodes
        guess = np.concatenate([[0], -np.cumsum(slopes * np.diff(self.betas))])
        self._log_denominators = []
        for group in self._left_out:
            sizes = np.bincount(point, sums[0] * (self._group != group))
            found, denominators = self._solve(self._binned(group)[0], sizes, guess)
            guess = found if group < 0 else guess
            self._log_denominators.append(denominators)

    def supports(self, betas: Floats) -> Floats:
        counts = self._binned(-1)[0]
        weights = self._weights(betas, self._log_denominators[0], counts)[0]
        effective = (weights @ counts) ** 2 / (weights**2 @ counts)
        return effective >= max(_FEWEST_EFFECTIVE, _LEAST_EFFECTIVE_SHARE * self.smallest_point)

    def replicas(self, betas: Floats) -> dict[str, Floats]:
        """Each standard observable, and ``log_z`` relative to the first point, at each beta."""
        found: dict[str, list[Floats]] = {}
        at_betas = _AtBetas(self.model, betas)
        for group, denominators in zip(self._left_out, self._log_denominators, strict=True):
            sums = self._binned(group)
            weights, peaks = self._weights(betas, denominators, sums[0])
            totals = dict(zip(COLUMNS, sums @ weights.T, strict=True))
            found.setdefault("log_z", []).append(peaks + np.log(totals["count"]))
            for name, it in resolve(self.model, None).items():
                means = (totals[str(column)] / totals["count"] for column in it.columns)
                with np.errstate(invalid="ignore"):
                    found.setdefault(name, []).append(it.value(at_betas, *means))
        return {name: np.array(values) for name, values in found.items()}

    def _binned(self, left_out: int) -> Floats:
        kept = self._group != left_out
        return np.array([np.bincount(self._bin, column * kept) for column in self._sums])

    def _weights(
        self, betas: Floats, denominators: Floats, counts: Floats
    ) -> tuple[Floats, Floats]:
        logs = np.where(counts > 0, -np.outer(betas, self.energies) - denominators, -np.inf)
        peaks = logs.max(axis=1)
        return np.exp(logs - peaks[:, None]), peaks

    def _solve(self, counts: Floats, sizes: Floats, log_z: Floats) -> tuple[Floats, Floats]:
        """Newton's method for each point's ln Z, and ln Σ n exp(-beta E) / Z for each bin."""
        with np.errstate(divide="ignore"):
            base = np.log(sizes)[:, None] - np.outer(self.betas, self.energies)
        for _ in range(200):
            logs = base - log_z[:, None]
            peaks = logs.max(axis=0)
            shares = np.exp(logs - peaks)
            totals = shares.sum(axis=0)
            shares /= totals
            expected = shares @ counts
            curvature = np.diag(expected) - (shares * counts) @ shares.T
            step = np.linalg.lstsq(curvature[1:, 1:], (expected - sizes)[1:])[0]
            if (largest := np.abs(step).max(initial=0)) < 1e-7:
                break
            log_z = log_z + np.append(0, step / max(largest, 1))
        return log_z, peaks + np.log(totals)


class _AtBetas:
    """What an observable's formula needs of a model, at many temperatures at once."""

    def __init__(self, model: SpinModel, betas: Floats) -> None:
        self.graph, self.beta = model.graph, betas
