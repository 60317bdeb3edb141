"""The single-bond heat bath for the random-cluster model (Propp and Wilson, 1996).

A visit opens a bond with probability p if its ends are joined without it, and p / (p + q (1 - p))
if not. For q >= 1 more open bonds can only help, so the chains from all closed and all open hold
every other between them. For q < 1 they can only hinder, so each bound asks the other.

Two kernels run this one chain, and give the same samples. The forest takes one sample at a time.
The sliced kernel takes hundreds, but needs the sweep to follow a dissection of the graph. So that a
few samples need not pay for one, the first `SCATTERED_SAMPLES` sweep in a scattered order.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.graph import Graph
from gpusw.kernels.bond_randomness import DIGITS, GROUP, Openings, colour_digits
from gpusw.kernels.bond_sandwich import Bonds, Later, Work, bond_sandwich
from gpusw.kernels.randomness import padded
from gpusw.kernels.run import Rows, Run
from gpusw.kernels.slice_questions import PLACES, Floods
from gpusw.kernels.sliced_bonds import Shape
from gpusw.kernels.threshold_digits import Transposition, transpose_thresholds
from gpusw.methods import bond_orders, sliced_plan
from gpusw.methods.bond_orders import Indices, Order, dissection, scattered_order
from gpusw.methods.coupling import CouplingMethod
from gpusw.methods.method import MOST_LANES, Forecast, Study, opening_probability, threshold_63
from gpusw.methods.sliced_plan import SlicedPlan, in_groups
from gpusw.models.forms import ClusterForm, Floats, MemberForms
from gpusw.models.reductions import Problem, member_clusters
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch, Space, Target

#: A single model's samples with lower numbers sweep in the scattered order. They cost a few times
#: what a dissection does, and their coupling times tell the later samples where to start.
SCATTERED_SAMPLES = 32
#: About how many sure openings a bond leads on to at a lattice's transition.
_CRITICAL_BRANCHING = 1.18
#: The forest's nanoseconds for each visit, and for each that needs work.
_VISIT, _EVENT = 2, 38
#: Nanoseconds to build the forest's tables: at all, and for each bond.
_SET_UP, _SET_UP_PER_BOND = 5e4, 100
#: Fewer samples than this never repay the sliced kernel's set-up: on a CPU, and on a GPU.
FEWEST_SLICED, FEWEST_SLICED_ON_GPU = 16, 2048
#: A saving of fewer nanoseconds is not worth a kernel that may have to be compiled.
_UNNOTICED_SAVING = 1e7
#: The samples in a sliced call: at most, and in forecasts, which are fitted to AVX2.
_MOST_IN_A_CALL, _USUAL_IN_A_CALL = GROUP * MOST_LANES, GROUP * 8
_FLOODS = Floods(
    asking=Space(np.int32, 1, "thread"),
    clusters=Space(np.int32, PLACES, "thread"),
    reached=Space(np.int32, PLACES + 1, "thread"),
)


@dataclass
class _Ledger:
    """The sliced kernel's program is written once the forest has cost a graph as much."""

    forest_nanoseconds: float = 0
    is_written: bool = False


def _new_ledger(graph: Graph) -> _Ledger:
    return _Ledger()


class _Tables(NamedTuple):
    """A model in one order of the sweep."""

    order: Order
    openings: Openings
    bonds: Bonds


class BondHeatBath(CouplingMethod):
    """For ``problem`` or, given a ``form``, for the family of which ``problem`` is a member.

    A family's couplings have a row for each member, of one number or of one for each bond.
    """

    name = "bond-heat-bath"
    elements = "bonds"

    def __init__(self, problem: Problem, form: ClusterForm | None = None) -> None:
        super().__init__(problem)
        self.form = form or (problem.bonds if problem.wants_bonds else problem.clusters)
        self.writes_bonds, self.flips = problem.wants_bonds, self.form.flips
        graph = self.form.graph
        self.sweep_nanoseconds = 30 + 22 * graph.n_edges + graph.n_nodes
        self.may_stall = not 1 <= self.form.q <= 4
        self._is_family = self.form.couplings.ndim == 2
        self._colours = 0 if self.writes_bonds else int(self.form.q)

    @classmethod
    def for_members(
        cls, problem: Problem, forms: MemberForms
    ) -> Iterator[tuple[NDArray[np.int64], CouplingMethod]]:
        for members, form in member_clusters(forms):
            yield members, cls(problem, form)

    def forecasts(self) -> Iterator[Study | Forecast]:
        graph, sweeps = self.form.graph, float(self.first_guess)
        set_up = _SET_UP + _SET_UP_PER_BOND * graph.n_edges
        if self.may_stall:
            if (seen := (yield from self.pilot.studies(set_up))) is None:
                yield Forecast(math.inf, math.inf, "it has a random-cluster form, but may stall")
                return
            set_up, sweeps = 0, seen
        reason = "the model has a random-cluster form, whose bounds meet at any temperature"
        alone = 100 + 3 * graph.n_nodes + sweeps * self._forest_sweep
        yield Forecast(set_up, alone, reason)

        if self._likely_sliced_sweep == math.inf:
            return
        search = bond_orders.DISSECTION_NANOSECONDS * graph.n_edges
        yield Study(search, sweeps * self._likely_sliced_sweep / _USUAL_IN_A_CALL)
        if (call := sweeps * self._studied_sliced_sweep) < math.inf:
            set_up = sliced_plan.PROGRAM_NANOSECONDS * graph.n_edges + call
            yield Forecast(set_up, 20 + call / _USUAL_IN_A_CALL, reason)

    @property
    def samples_per_call(self) -> int:
        is_sliced = self._likely_sliced_sweep < _MOST_IN_A_CALL * self._forest_sweep
        return _MOST_IN_A_CALL if is_sliced else 1

    @property
    def rough_nanoseconds(self) -> float:
        sweep = min(self._likely_sliced_sweep / _USUAL_IN_A_CALL, self._forest_sweep)
        return 20 + self.first_guess * sweep

    @property
    def n_elements(self) -> int:
        return self.form.graph.n_edges

    @cached_property
    def first_guess(self) -> int:  # type: ignore[override]
        """Fitted to lattices: about log² of the size at the transition, and few far from it."""
        form, graph = self.form, self.form.graph
        surely = self._chances[0]
        if form.ghost_colour >= 0:  # its bonds carry no doubt from one site to another
            surely = surely * (graph.edges[:, 0] != 0)
        others = max(2 * graph.n_edges / graph.n_nodes - 1, 0)
        branching = others * float(surely.mean()) / _CRITICAL_BRANCHING + 1e-9
        nearness = min(branching, 1 / branching) ** 4
        return 3 + round(0.085 * nearness * math.log2(graph.n_edges + 1) ** 2)

    @cached_property
    def likeness(self) -> Hashable | None:
        form = self.form
        if form.graph is not self.problem.graph or form.couplings.ndim:
            return None
        return form.q, round(64 * math.exp(-form.couplings))

    def attempt(self, target: Target, run: Run, rows: Rows, jobs: int) -> None:
        """The units must be in rising order. The sliced kernel takes the last ones."""
        late = jobs - self._count_scattered(run, jobs)
        plan, sliced = self._slicing(target, late, run.sweeps)
        if plan is None and late >= FEWEST_SLICED:
            ledger = self.form.graph.derived(_new_ledger)
            ledger.forest_nanoseconds += max(self._saving(late, run.sweeps), 0)
        if sliced < jobs:
            target.run(self.launch(run, rows, jobs - sliced))
        if plan and sliced:
            rest = run._replace(units=run.units[jobs - sliced :], met=run.met[jobs - sliced :])
            target.run(self.sliced_launch(rest, rows, sliced, plan))

    def launch(self, run: Run, rows: Rows, jobs: int) -> Launch:
        """On the forest."""
        early = self._count_scattered(run, jobs)
        tables = self._scattered if early or not jobs else self._dissected
        late = self._dissected if early < jobs else tables
        later = Later(early, late.order.ends, late.bonds.sources, late.openings.digits)
        groups = (run, rows, tables.bonds, tables.openings, later, _FLOODS, self._work)
        nanoseconds = self.cost(run.forward_limit or run.sweeps)
        return Launch(Kernel(bond_sandwich), groups, jobs, late.order.parallelism, nanoseconds)

    def sliced_launch(self, run: Run, rows: Rows, jobs: int, plan: SlicedPlan) -> Launch:
        """For jobs that all sweep in the dissection's order."""
        form, graph, tables = self.form, self.form.graph, self._dissected
        shape = Shape(
            n_bonds=graph.n_edges,
            bond_row=in_groups(graph.n_edges),
            node_row=in_groups(graph.n_nodes),
            q=self._colours,
            ghost_colour=form.ghost_colour,
            ghost=graph.n_nodes - 1,
            sources=tables.bonds.sources,
        )
        groups = (run, rows, shape, plan.program, tables.openings, plan.memory(self._colours))
        kernel = plan.kernel(is_crossed=form.q < 1, is_family=self._is_family)
        nanoseconds = run.sweeps * plan.sweep_nanoseconds / plan.layout.samples
        return Launch(kernel, groups, jobs, plan.layout.threads, nanoseconds)

    def jobs_at_once(self, target: Target, idle: Run, rows: Rows, jobs: int) -> int:
        plan, sliced = self._slicing(target, self._count_late(rows, jobs), self.first_guess)
        if plan and sliced:
            return target.jobs_at_once(self.sliced_launch(idle, rows, sliced, plan))
        return target.jobs_at_once(self.launch(idle, rows, 0))

    def lone_share(self, target: Target, rows: Rows, jobs: int) -> float:
        plan, sliced = self._slicing(target, self._count_late(rows, jobs), self.first_guess)
        if not (plan and sliced):
            return 0
        calls = target.cores * (1 if target.is_host else sliced_plan.GPU_LAYOUTS[plan.layout])
        return 1 / (self._worth(plan) * calls)

    def _count_scattered(self, run: Run, jobs: int) -> int:
        """A forward run gives no samples, and a family's members may each give only a few."""
        if run.forward_limit:
            return jobs
        return 0 if self._is_family else int(run.units[:jobs].searchsorted(SCATTERED_SAMPLES))

    def _count_late(self, rows: Rows, jobs: int) -> int:
        return jobs if self._is_family else jobs - max(SCATTERED_SAMPLES - rows.first, 0)

    def _slicing(self, target: Target, jobs: int, sweeps: int) -> tuple[SlicedPlan | None, int]:
        """The sliced kernel's plan, and how many of so many jobs it should take.

        A call costs the same however few its samples, so the rest may be quicker on the forest.
        """
        if jobs < (FEWEST_SLICED if target.is_host else FEWEST_SLICED_ON_GPU):
            return None, 0
        graph = self.form.graph
        if not isinstance(target, Cpu):
            worth = self._studied_sliced_sweep / self._forest_sweep
            plan = sliced_plan.gpu_plan(graph, target.cores, jobs, worth)
            return plan, jobs if plan else 0
        ledger = graph.derived(_new_ledger)
        price = sliced_plan.PROGRAM_NANOSECONDS * graph.n_edges * target.cores
        saving = ledger.forest_nanoseconds + self._saving(jobs, sweeps)
        if not ledger.is_written and saving < price + _UNNOTICED_SAVING:
            return None, 0
        plan, ledger.is_written = sliced_plan.cpu_plan(graph, target, self._colours), True
        if plan is None:
            return None, 0
        worth = self._worth(plan)
        left = jobs % (plan.layout.samples * target.cores)
        if worth >= plan.layout.samples:
            return plan, 0
        return plan, jobs if left >= worth * target.cores else jobs - left

    def _saving(self, jobs: int, sweeps: int) -> float:
        """The nanoseconds that the sliced kernel would likely save."""
        calls = math.ceil(jobs / _USUAL_IN_A_CALL)
        return sweeps * (jobs * self._forest_sweep - calls * self._likely_sliced_sweep)

    def _worth(self, plan: SlicedPlan) -> float:
        """How many samples the forest sweeps in the time of one sliced call."""
        return plan.sweep_nanoseconds / self._forest_sweep

    @cached_property
    def _likely_sliced_sweep(self) -> float:
        """Nanoseconds for one call. A graph that is no lattice is taken to be flat."""
        n_bonds, geometry = self.form.graph.n_edges, self.problem.graph.geometry
        if not 0 < n_bonds <= bond_orders.MOST_DISSECTED_BONDS:
            return math.inf
        dimensions = sum(side > 2 for side in geometry.sides) if geometry else 2
        renamings = sliced_plan.likely_renamings(n_bonds, dimensions)
        return sliced_plan.likely_sweep_nanoseconds(n_bonds, renamings)

    @cached_property
    def _studied_sliced_sweep(self) -> float:
        """The same, but a graph that is no lattice is dissected to find out."""
        graph = self.form.graph
        if self.problem.graph.geometry is not None:
            return self._likely_sliced_sweep
        if (found := graph.derived(dissection)) is None:
            return math.inf
        renamings = sliced_plan.RENAMINGS_PER_SQUARED_CUT * found.squared_cuts / graph.n_edges
        return sliced_plan.likely_sweep_nanoseconds(graph.n_edges, renamings)

    @cached_property
    def _forest_sweep(self) -> float:
        """Nanoseconds. A sure opening needs no work if the one before it was sure too."""
        surely, possibly = self._chances
        events = float(np.mean(possibly - surely**2)) if surely.size else 0
        return 30 + (_VISIT + _EVENT * events) * self.form.graph.n_edges

    @cached_property
    def _chances(self) -> tuple[Floats, Floats]:
        return opening_chances(self.form.couplings, self.form.q)

    @cached_property
    def _scattered(self) -> _Tables:
        return self._tables(self.form.graph.derived(scattered_order))

    @cached_property
    def _dissected(self) -> _Tables:
        found = self.form.graph.derived(dissection)
        return self._tables(found.order) if found else self._scattered

    def _tables(self, order: Order) -> _Tables:
        if self.writes_bonds:
            sources = np.empty_like(order.bonds)
            sources[order.bonds] = np.arange(len(sources))
        else:
            sources = order.ranks[-self.form.n_sites :]
        form, graph = self.form, self.form.graph
        bonds = Bonds(
            n_nodes=graph.n_nodes,
            n_bonds=graph.n_edges,
            ends=order.ends,
            crossed=form.q < 1,
            q=self._colours,
            ghost_colour=form.ghost_colour,
            sources=sources,
        )
        return _Tables(order, _openings(*self._chances, order.bonds), bonds)

    @cached_property
    def _work(self) -> Work:
        graph = self.form.graph
        n_groups = in_groups(graph.n_nodes) // GROUP
        return Work(
            lower=Space(np.int64, graph.n_nodes),
            upper=Space(np.int64, graph.n_nodes),
            kinds=Space(np.int32, 2 * padded(graph.n_edges)),
            colours=Space(np.int32, colour_digits(self._colours) * padded(n_groups)),
        )


def opening_chances(couplings: Floats, q: float) -> tuple[Floats, Floats]:
    """That a visit surely opens a bond, and that it may."""
    if_joined = opening_probability(couplings)
    if_apart = if_joined / (if_joined + q * np.exp(-np.abs(couplings)))
    return np.minimum(if_joined, if_apart), np.maximum(if_joined, if_apart)


def _openings(surely: Floats, possibly: Floats, order: Indices) -> Openings:
    """The chances have the shape of the couplings."""
    length = surely.shape[-1] if surely.ndim else 1
    members = len(surely) if surely.ndim == 2 else 1
    if length == 1:
        thresholds = threshold_63(np.stack([surely, possibly], axis=-1).reshape(-1, 1, 2)) << 1
        digits = -((thresholds >> np.arange(DIGITS - 1, -1, -1)[:, None]) & 1)
        return Openings(digits.astype(np.int32), 0, 2 * DIGITS)
    digits = np.empty((members, in_groups(length) // GROUP, DIGITS), np.int64)
    sure, possible = (np.ascontiguousarray(threshold_63(each)) for each in (surely, possibly))
    groups = (Transposition(length, order, sure, possible, digits),)
    Cpu(1).run(Launch(Kernel(transpose_thresholds), groups, members, 1, 10 * length))
    return Openings(digits.view(np.int32), 2 * DIGITS, 2 * digits[0].size)
