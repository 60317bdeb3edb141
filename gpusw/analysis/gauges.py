"""Launches of the kernels that measure samples."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import to_host
from gpusw.errors import ArgumentError
from gpusw.graphs.graph import Graph
from gpusw.kernels import measure
from gpusw.kernels.run import Rows
from gpusw.models import SpinModel
from gpusw.models.forms import Floats
from gpusw.targets.launch import Kernel, Launch, Space, Target

#: Shorter runs of like bonds gain nothing from vectors.
_SHORTEST_RUN = 8
_MAX_WINDING_AXES = 3


class SpinGauge:
    """Each sample's energy, and its magnetisation or that squared."""

    def __init__(self, model: SpinModel) -> None:
        form, self.offset = model.unit_form()
        self.q, self.palette, self.n_sites = form.q, model.palette, form.graph.n_nodes
        gains = np.zeros(0)
        if form.fields is not None:
            self.offset += form.fields[:, 0].sum()
            gains = (form.fields[:, 1:] - form.fields[:, :1]).T
        # The finest power of two at which no sum overflows.
        total = np.abs(form.bond_couplings).sum() + np.abs(gains).sum()
        self.exponent = 61 - math.frexp(total)[1]
        self.typical_exponent = math.frexp(total / max(form.graph.n_edges + gains.size, 1))[1]
        weights = self._fixed(form.bond_couplings)
        runs, single = np.empty((0, 3), np.int64), np.arange(form.graph.n_edges)
        if form.couplings.ndim == 0:
            runs, single = form.graph.derived(_runs_of_bonds)
        self.terms = measure.Terms(
            form.q, len(runs), np.column_stack([runs, weights[: len(runs)]]), len(single),
            form.graph.edges[single], weights[single], gains.size > 0, self._fixed(gains),
        )  # fmt: skip
        self.nanoseconds = 10 + 0.1 * form.graph.n_edges + len(single) + self.n_sites * (self.q > 2)

    def read(self, target: Target, rows: Rows) -> dict[str, Floats]:
        """Per site: the energy ``e``, ``m2`` and, for two colours, ``m``."""
        results = target.xp.zeros((rows.n_rows, 2), np.int64)
        counts = measure.Counts(Space(np.int32, self.q))
        groups = (rows, self.terms, measure.Results(results), counts)
        sizes = (rows.n_rows, min(max(2, self.n_sites // 32), 128), self.nanoseconds)
        target.run(Launch(Kernel(measure.measure_spins), groups, *sizes))
        weight, order = to_host(results).T
        columns = {"e": (-self.offset - np.ldexp(weight, -self.exponent)) / self.n_sites}
        if self.q > 2:
            return columns | {"m2": (order / self.n_sites**2 * self.q - 1).clip(0) / (self.q - 1)}
        base, step = (rows.base, rows.step) if rows.base else (1, -2)
        m = (base * self.n_sites + step * order) / self.n_sites
        return columns | {"m": m, "m2": m * m}

    def _fixed(self, values: Floats) -> NDArray[np.int64]:
        return np.rint(np.ldexp(values, self.exponent)).astype(np.int64, order="C")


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
