"""Launches of the kernels that measure samples."""

import math
import weakref
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import to_host
from gpusw.errors import ArgumentError
from gpusw.graphs.graph import Graph
from gpusw.kernels import measure, sliced_measure
from gpusw.kernels.bit_groups import GROUP
from gpusw.kernels.run import Rows
from gpusw.models import SpinModel
from gpusw.models.forms import Floats
from gpusw.targets.launch import Kernel, Launch, Space, Target

#: Shorter runs of like bonds gain nothing from vectors.
_SHORTEST_RUN = 8
_MAX_WINDING_AXES = 3
#: Its inverse, over the number of sites, is still a normal float.
_FINEST_EXPONENT = 900


class SpinGauge(ABC):
    """Each sample's energy, and its magnetisation or that squared."""

    #: About what one sample costs a CPU core.
    nanoseconds: float

    def __init__(self, model: SpinModel) -> None:
        form, self.offset = model.unit_form()
        self.form = form
        self.n_sites = form.graph.n_nodes
        self.gains = np.zeros((0, self.n_sites))
        if form.fields is not None:
            self.offset += form.fields[:, 0].sum()
            self.gains = (form.fields[:, 1:] - form.fields[:, :1]).T
        # The finest power of two at which no sum overflows.
        total = np.abs(form.bond_couplings).sum() + np.abs(self.gains).sum()
        self.exponent = min(61 - math.frexp(total)[1], _FINEST_EXPONENT)
        self.typical_exponent = math.frexp(total / max(form.graph.n_edges + self.gains.size, 1))[1]

    @abstractmethod
    def read(self, target: Target, rows: Rows) -> dict[str, Floats]:
        """Per site: the energy ``e``, ``abs_m``, ``m2`` and, for two colours, ``m``."""

    def _fixed(self, values: Floats) -> NDArray[np.int64]:
        return np.rint(np.ldexp(values, self.exponent)).astype(np.int64, order="C")

    def _energies(self, weights: NDArray[np.int64]) -> Floats:
        energies: Any = weights * -math.ldexp(1 / self.n_sites, -self.exponent)
        energies -= self.offset / self.n_sites
        return energies


class TwoColourGauge(SpinGauge):
    def __init__(self, model: SpinModel) -> None:
        super().__init__(model)
        couplings, ends = self.form.bond_couplings, self.form.graph.edges
        self.offset += couplings.sum()
        sites = np.flatnonzero(self.gains)
        if len(sites):
            to_colour_0 = np.column_stack([sites, np.full_like(sites, self.n_sites)])
            ends = np.concatenate([ends, to_colour_0], dtype=np.int32)
        weights = self._fixed(np.append(-couplings, self.gains.ravel()[sites]))
        self.cuts = sliced_measure.Cuts(len(ends), ends, weights)
        self.nanoseconds = 10 + 0.15 * self.n_sites + 0.05 * len(ends)

    def read(self, target: Target, rows: Rows) -> dict[str, Floats]:
        jobs = -(-rows.n_rows // GROUP)
        results = target.xp.zeros((2, jobs * GROUP), np.int64)
        columns = sliced_measure.Columns(Space(np.int32, self.n_sites + 1))
        groups = (rows, self.cuts, sliced_measure.Totals(results[0], results[1]), columns)
        sizes = (jobs, min(self.cuts.n_terms // 128, 128), GROUP * self.nanoseconds)
        target.run(Launch(Kernel(sliced_measure.measure_groups), groups, *sizes))
        weights, counts = to_host(results)[:, : rows.n_rows]
        # Two Potts colours count as the spins 1 and -1.
        base, step = (rows.base, rows.step) if rows.base else (1, -2)
        m = counts * float(step)
        m += base * self.n_sites
        m /= self.n_sites
        return {"e": self._energies(weights), "m": m, "abs_m": np.abs(m), "m2": m * m}


class ManyColourGauge(SpinGauge):
    def __init__(self, model: SpinModel) -> None:
        super().__init__(model)
        form, graph = self.form, self.form.graph
        weights = self._fixed(form.bond_couplings)
        runs, single = np.empty((0, 3), np.int64), np.arange(graph.n_edges)
        if form.couplings.ndim == 0:
            runs, single = graph.derived(_runs_of_bonds)
        self.terms = measure.Terms(
            form.q, len(runs), np.column_stack([runs, weights[: len(runs)]]), len(single),
            graph.edges[single], weights[single], self.gains.size > 0, self._fixed(self.gains),
        )  # fmt: skip
        self.nanoseconds = 10 + 0.1 * graph.n_edges + len(single) + self.n_sites

    def read(self, target: Target, rows: Rows) -> dict[str, Floats]:
        q, results = self.form.q, target.xp.zeros((rows.n_rows, 2), np.int64)
        groups = (rows, self.terms, measure.Results(results), measure.Counts(Space(np.int32, q)))
        sizes = (rows.n_rows, min(max(2, self.n_sites // 32), 128), self.nanoseconds)
        target.run(Launch(Kernel(measure.measure_colours), groups, *sizes))
        weights, squares = to_host(results).T
        m2 = (squares * float(q) / self.n_sites**2 - 1).clip(0) / (q - 1)
        return {"e": self._energies(weights), "abs_m": np.sqrt(m2), "m2": m2}


_gauges: "weakref.WeakKeyDictionary[SpinModel, SpinGauge]" = weakref.WeakKeyDictionary()


def spin_gauge(model: SpinModel) -> SpinGauge:
    kind = TwoColourGauge if model.q == 2 else ManyColourGauge
    return _gauges.get(model) or _gauges.setdefault(model, kind(model))


def _runs_of_bonds(graph: Graph) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Runs (u, v, length) of the bonds (u + k, v + k), and the numbers of the other bonds."""
    u, v = graph.edges.T.astype(np.int64)
    keys = (v - u) * (graph.n_nodes + 1) + u
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[:1]]) != 1)
    lengths = np.diff(starts, append=graph.n_edges)
    is_long = lengths >= _SHORTEST_RUN
    runs = np.column_stack([u[order[starts]], v[order[starts]], lengths])[is_long]
    return runs, np.sort(order[~np.repeat(is_long, lengths)])


class ClusterGauge:
    """What each sample's open bonds join."""

    def __init__(self, graph: Graph) -> None:
        self.n_nodes, self.edges, self.geometry = graph.n_nodes, graph.edges, graph.geometry

    def labels(self, target: Target, bonds: Any) -> Any:
        """For each sample and node, the lowest node of its cluster; on the device."""
        labels = target.xp.zeros((len(bonds), self.n_nodes), np.int32)
        wiring = measure.Wiring(self.n_nodes, self.edges, self.edges)
        opened = measure.Counts(Space(np.int32, len(self.edges) + 1))
        groups = (self._rows(bonds), wiring, measure.Results(labels), opened)
        sizes = (len(bonds), max(2, self.n_nodes // 8), 20 + 5 * len(self.edges))
        target.run(Launch(Kernel(measure.label_rows), groups, *sizes))
        return labels

    def windings(self, target: Target, bonds: Any) -> NDArray[np.int64]:
        """In how many independent directions, up to 2, each sample's clusters wind."""
        results = target.xp.zeros(len(bonds), np.int64)
        work = measure.Displacements(Space(np.int32, self.n_nodes), Space(np.int64, self.n_nodes))
        wiring = measure.Wiring(self.n_nodes, self.edges, self._crossings)
        groups = (self._rows(bonds), wiring, measure.Results(results), work)
        sizes = (len(bonds), 1, 20 + 10 * len(self.edges))
        target.run(Launch(Kernel(measure.count_windings), groups, *sizes))
        return to_host(results)

    def _rows(self, bonds: Any) -> Rows:
        return Rows(bonds, 0, len(bonds), len(self.edges), 0, 1)

    @cached_property
    def _crossings(self) -> NDArray[np.int64]:
        geometry = self.geometry
        assert geometry is not None
        kept = np.ones(geometry.shape, bool) if geometry.mask is None else geometry.mask
        coordinates = np.nonzero(kept)
        crossings = np.zeros(len(self.edges), np.int64)
        for place, axis in enumerate(periodic_axes(geometry)):
            # A lattice's bonds all point forwards, so one that points back has wrapped round.
            source, destination = coordinates[axis][self.edges.T]
            crossings += (destination < source).astype(np.int64) << measure.AXIS_BITS * place
        return crossings


def periodic_axes(geometry: Any) -> list[int]:
    sides = zip(geometry.sides, geometry.boundary, strict=True) if geometry else ()
    return [axis for axis, (side, kind) in enumerate(sides) if kind == "periodic" and side > 1]


def check_winding(graph: Graph, name: str) -> None:
    axes = len(periodic_axes(graph.geometry))
    if name == "winding_both" and axes != 2:
        raise ArgumentError("winding_both needs a lattice with two periodic axes")
    if not 1 <= axes <= _MAX_WINDING_AXES:
        raise ArgumentError(f"winding needs a lattice with 1 to {_MAX_WINDING_AXES} periodic axes")
