"""A batch of samples on its device, and the columns that observables are made from."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gpusw.analysis.gauges import ClusterGauge, periodic_axes, spin_gauge
from gpusw.arguments import to_host
from gpusw.graphs.graph import Graph
from gpusw.kernels.run import Rows
from gpusw.models import Ising, Model, SpinModel
from gpusw.models.forms import Floats, compact
from gpusw.sampling.choice import options
from gpusw.targets.launch import Target

#: A column is one number for each sample, or a function that sums an array over some samples.
Column = Floats | Callable[[slice], Any]


def is_symmetric(model: Model) -> bool:
    """Whether no value is favoured, so that correlations vanish between independent sites."""
    if not isinstance(model, SpinModel):
        return model.graph.outside_bonds is None
    form = options(model).problem.whole
    return bool(form.fields is None and not form.clamps and model.palette[1] != 0)


def clusters_tell_correlations(model: Model) -> bool:
    """Whether two sites' correlation is the chance that they lie in one cluster."""
    return is_symmetric(model) and bool((compact(model.couplings) >= 0).all())


def longest_periodic_axes(graph: Graph) -> list[int]:
    """The axes along which correlations are measured."""
    if graph.geometry is None or graph.geometry.mask is not None:
        return []
    axes, sides = periodic_axes(graph.geometry), graph.geometry.sides
    return [axis for axis in axes if sides[axis] == max(sides[other] for other in axes)]


class Batch:
    """Flat spins, or None, and a way to get their bonds, or None.

    Each public method, and each key of ``scalars``, names a column.
    """

    def __init__(
        self, model: Model, target: Target, spins: Any, get_bonds: Callable[[], Any] | None
    ) -> None:
        self.model, self.target, self.spins, self._get_bonds = model, target, spins, get_bonds
        self.graph, self.xp, self.n_sites = model.graph, target.xp, model.graph.n_nodes

    @property
    def rows(self) -> Rows:
        problem = options(self.model).problem
        return Rows(self.spins, 0, len(self.spins), self.n_sites, problem.base, problem.step)

    @cached_property
    def scalars(self) -> dict[str, Floats]:
        assert isinstance(self.model, SpinModel)
        columns = spin_gauge(self.model).read(self.target, self.rows)
        e, m2 = columns["e"], columns["m2"]
        return columns | {"e2": e * e, "m4": m2 * m2}

    @cached_property
    def bonds(self) -> Any:
        assert self._get_bonds is not None
        return self._get_bonds()

    def column(self, name: str) -> Column:
        return getattr(self, name)() if hasattr(self, name) else self.scalars[name]

    def site_values(self) -> Column:
        shape = self.graph.shape
        if isinstance(self.model, Ising):
            return lambda rows: self.spins[rows].sum(axis=0, dtype=np.int64).reshape(shape)
        q = int(self.model.q)
        places = self.xp.arange(self.n_sites) * q
        return lambda rows: self.xp.bincount(
            (self.spins[rows] + places).ravel(), minlength=self.n_sites * q
        ).reshape(*shape, q)

    def pair_products(self) -> Column:
        def products(rows: slice) -> Any:
            marks = self._marks[rows]
            if self._multiplies:
                return marks.T.astype(np.float64) @ marks.astype(np.float64)
            return self._correlate(marks[:, :, None], marks[:, None, :])

        return products

    def bond_products(self) -> Column:
        u, v = self.xp.asarray(self.graph.edges.T)
        return lambda rows: self._correlate(self._marks[rows][:, u], self._marks[rows][:, v])

    def axis_products(self) -> Column:
        axes = longest_periodic_axes(self.graph)
        side = self.graph.shape[axes[0]]

        def products(rows: slice) -> Any:
            marks = self._marks[rows].reshape(-1, *self.graph.shape)
            return self.xp.stack([
                sum(self._correlate(marks, self.xp.roll(marks, r, 1 + a)).mean() for a in axes)
                for r in range(side // 2 + 1)
            ]) / len(axes)  # fmt: skip

        return products

    def improved_m2(self) -> Column:
        if self._by_clusters:
            return to_host((self._sizes**2).sum(axis=1)) / self.n_sites**2
        return self.scalars["m2"]

    def lowest_mode(self) -> Column:
        """m² at the smallest wave vector, averaged over the longest periodic axes."""
        axes, q = longest_periodic_axes(self.graph), self.model.q
        if self._by_clusters:
            groups, count, factor = self._labels, self.n_sites, 1.0
        else:
            groups = self.spins == 1 if isinstance(self.model, Ising) else self.spins
            count, factor = int(q), q / (q - 1)
        power = 0.0
        for axis in axes:
            angles = np.indices(self.graph.shape)[axis] * (2 * math.pi / self.graph.shape[axis])
            for wave in (np.cos(angles), np.sin(angles)):
                power += (self._totals(groups, count, wave.ravel()) ** 2).sum(axis=1)
        return to_host(power) * factor / (len(axes) * self.n_sites**2)

    def open_share(self) -> Column:
        return to_host(self.bonds.sum(axis=1, dtype=np.int64)) / max(self.graph.n_edges, 1)

    def n_clusters(self) -> Column:
        return to_host((self._labels == self.xp.arange(self.n_sites)).sum(axis=1)) * 1.0

    def largest_share(self) -> Column:
        return to_host(self._sizes.max(axis=1)) / self.n_sites

    def winds(self) -> Column:
        return (self._windings > 0) * 1.0

    def winds_both_ways(self) -> Column:
        return (self._windings > 1) * 1.0

    @cached_property
    def _by_clusters(self) -> bool:
        return self._get_bonds is not None and clusters_tell_correlations(self.model)

    @cached_property
    def _multiplies(self) -> bool:
        return isinstance(self.model, Ising) and not self._by_clusters

    @cached_property
    def _marks(self) -> Any:
        """What `_correlate` compares."""
        return self._labels if self._by_clusters else self.spins

    def _correlate(self, left: Any, right: Any) -> Any:
        """The correlation of two arrays of marks, summed over the samples."""
        if self._multiplies:
            return (left * right).sum(axis=0, dtype=np.int64)
        same, q = (left == right).sum(axis=0), self.model.q
        return same if self._by_clusters else (q * same - len(left)) / (q - 1)

    @cached_property
    def _labels(self) -> Any:
        return self.graph.derived(ClusterGauge).labels(self.target, self.bonds)

    @cached_property
    def _windings(self) -> Any:
        return self.graph.derived(ClusterGauge).windings(self.target, self.bonds)

    @cached_property
    def _sizes(self) -> Any:
        return self._totals(self._labels, self.n_sites, None)

    def _totals(self, groups: Any, count: int, weights: Floats | None) -> Any:
        """For each sample and each of ``count`` groups of sites, the sum of the sites' weights."""
        xp, n = self.xp, len(groups)
        places = (groups + xp.arange(n)[:, None] * count).ravel()
        repeated = None if weights is None else xp.tile(xp.asarray(weights), n)
        return xp.bincount(places, repeated, minlength=n * count).reshape(n, count)
