"""The single-site heat bath: the sandwich of Propp and Wilson, and its bounding form.

An update compares noise with the log weights of a site's colours. The bounds bracket those log
weights over all that the neighbours may be (Häggström and Nelander, 1998; Huber, 1998). For an
Ising ferromagnet they are the chains from all down and all up.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.adjacency import adjacency
from gpusw.graphs.graph import Graph
from gpusw.kernels.colouring import Colouring, colour_greedily
from gpusw.kernels.logarithm import log_table
from gpusw.kernels.run import Rows, Run
from gpusw.kernels.sliced_spins import GROUP, Sites, Slices, sliced_sandwich
from gpusw.kernels.weighted_spins import WEIGHT_BITS, Neighbourhoods, States, weighted_bounds
from gpusw.methods.method import MOST_LANES, Method, threshold_halves
from gpusw.models.forms import Floats, PottsForm, compact
from gpusw.models.reductions import Problem, Unsuited
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch, Space

SLICED_DEGREES = (4, 6, 8, 12)
_COLOUR_LIMITS = (2, 4, 16, 256)
#: Below this many sites in a class, a GPU does better with a thread for each replica.
_FEWEST_SITES_FOR_A_TEAM = 16


class Sweep(NamedTuple):
    class_starts: NDArray[np.int64]
    order: NDArray[np.int32]


class SpinHeatBath(Method):
    name = "spin-heat-bath"
    units_per_call = MOST_LANES

    def __init__(self, problem: Problem, may_slice: bool = True) -> None:
        super().__init__(problem)
        self.form = form = problem.free
        graph = form.graph
        self.first_guess = 2 + 2 * int(math.log2(graph.n_nodes))
        most = int(graph.degrees.max())
        one_size = form.q == 2 and compact(np.abs(form.couplings)).ndim == 0
        self.is_sliced = may_slice and one_size and most <= SLICED_DEGREES[-1]
        if self.is_sliced:
            self.unit, self.degree = GROUP, next(d for d in SLICED_DEGREES if d >= most)
            self.sweep_nanoseconds = 4 + graph.n_nodes * (1.2 + 0.4 * self.degree)
            return
        if form.q > _COLOUR_LIMITS[-1]:
            raise Unsuited(f"it takes at most {_COLOUR_LIMITS[-1]} colours")
        self.colour_limit = next(limit for limit in _COLOUR_LIMITS if limit >= form.q)
        fields = 0 if form.fields is None else np.ptp(form.fields, axis=1)
        limit = 2 ** (61 - WEIGHT_BITS) // self.colour_limit - 64
        if (_strength_sums(graph, np.abs(form.bond_couplings)) + fields).max() > limit:
            raise Unsuited(f"beta times one site's couplings and field must stay below {limit:,}")
        per_colour = 1.6 * graph.n_nodes + 0.25 * graph.n_edges
        self.sweep_nanoseconds = 4 + per_colour * (1.3 if form.q == 2 else form.q)

    def launch(self, run: Run, rows: Rows, jobs: int) -> Launch:
        kernel, groups = self.sliced_tables if self.is_sliced else self._weighted_tables
        classes = len(self.form.graph.derived(_sweep).class_starts) - 1
        per_class = self.form.graph.n_nodes // classes
        parallelism = per_class // 4 if per_class >= _FEWEST_SITES_FOR_A_TEAM else 1
        return Launch(
            kernel,
            (run, rows, *groups),
            jobs,
            parallelism,
            self.cost(run.forward_limit or run.sweeps),
        )

    @cached_property
    def sliced_tables(self) -> tuple[Kernel, tuple[Sites, Slices]]:
        form, graph = self.form, self.form.graph
        sweep, lists = graph.derived(_sweep), graph.derived(adjacency)
        signed = bool((form.couplings < 0).any())
        neighbours = lists.table(
            2 * lists.neighbours + (form.bond_couplings[lists.bonds] < 0),
            np.broadcast_to(np.int32(2 * graph.n_nodes), (graph.n_nodes, self.degree)),
        )
        # Sites of one degree and one field share a row of thresholds.
        gains, gain_of = np.unique(compact(_gains(form)), return_inverse=True)
        kinds, kind_of = np.unique(gain_of * (self.degree + 1) + graph.degrees, return_inverse=True)
        margins = 2 * np.arange(self.degree + 1) - (kinds % (self.degree + 1))[:, None]
        strength = np.abs(form.couplings).max(initial=0)
        log_odds = gains[kinds // (self.degree + 1), None] + strength * margins
        rising = np.maximum.accumulate(np.exp(-np.logaddexp(0, -log_odds)), axis=1)
        count = self.degree + 1
        constants = (("THRESHOLDS", count), ("HALVES", 2 * count), ("SIGNED", signed))
        return Kernel(sliced_sandwich, constants, job_per_lane=True), (
            Sites(
                len(sweep.class_starts) - 1, *sweep, neighbours[sweep.order],
                kind_of[sweep.order].astype(np.int32), threshold_halves(rising),
            ),
            Slices(Space(np.int32, 2 * graph.n_nodes + 2, "lane"), Space(np.int32, graph.n_nodes)),
        )  # fmt: skip

    @cached_property
    def _weighted_tables(self) -> tuple[Kernel, tuple[Neighbourhoods, States]]:
        form, graph = self.form, self.form.graph
        sweep, lists = graph.derived(_sweep), graph.derived(adjacency)
        degrees = graph.degrees[sweep.order]
        starts = np.concatenate([[0], np.cumsum(degrees)])
        entries = np.arange(starts[-1]) + np.repeat(
            lists.starts[sweep.order] - starts[:-1], degrees
        )
        couplings = form.bond_couplings[lists.bonds[entries]]
        neighbours = (2 * lists.neighbours[entries] + (couplings < 0)).astype(np.int32)
        strengths = _fixed(np.abs(couplings)) * self.colour_limit
        if form.q == 2:
            totals = np.concatenate([[0], np.cumsum(strengths)])[starts]  # wrapping cancels below
            fields = _fixed(_gains(form))[sweep.order] - np.diff(totals) // 2
        elif form.fields is None:
            fields = np.zeros(form.q, np.int64)
        else:
            relative = form.fields - form.fields.max(axis=1, keepdims=True)
            fields = _fixed(relative[sweep.order]) * self.colour_limit
        stride = 1 if form.q == 2 else form.q * (fields.ndim - 1)
        kernel = Kernel(weighted_bounds, (("COLOUR_LIMIT", self.colour_limit),), job_per_lane=True)
        return kernel, (
            Neighbourhoods(
                form.q, len(sweep.class_starts) - 1, *sweep, starts, neighbours, strengths,
                fields, stride, log_table(),
            ),
            States(Space(np.int32, graph.n_nodes * (2 if form.q == 2 else form.q + 1))),
        )  # fmt: skip


def _fixed(log_weights: Floats) -> NDArray[np.int64]:
    return np.rint(log_weights * 2.0**WEIGHT_BITS).astype(np.int64, order="C")


def _gains(form: PottsForm) -> Floats:
    """How much each site's field favours colour 1 over colour 0."""
    if form.fields is None:
        return np.broadcast_to(0.0, form.graph.n_nodes)
    return form.fields[:, 1] - form.fields[:, 0]


def _strength_sums(graph: Graph, strengths: Floats) -> Floats:
    return np.bincount(graph.edges.ravel(), np.repeat(strengths, 2), graph.n_nodes)


def _sweep(graph: Graph) -> Sweep:
    lists = graph.derived(adjacency)
    classes, blocked = np.zeros(graph.n_nodes, np.int32), Space(np.int32, graph.n_nodes)
    groups = (Colouring(graph.n_nodes, lists.starts, lists.neighbours, classes, blocked),)
    Cpu(1).run(Launch(Kernel(colour_greedily), groups, 1, 1, 5 * graph.n_edges))
    starts = np.concatenate([[0], np.cumsum(np.bincount(classes))])
    return Sweep(starts, np.argsort(classes, kind="stable").astype(np.int32))
