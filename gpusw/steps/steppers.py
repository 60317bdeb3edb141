"""Moves that take given states to new ones, and leave the model's law as it is."""

import math
import weakref
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import to_host
from gpusw.graphs.graph import Graph
from gpusw.kernels import cluster_steps
from gpusw.kernels import sliced_clusters as flooding
from gpusw.kernels.bit_groups import GROUP
from gpusw.kernels.bounding_sw import Network
from gpusw.kernels.randomness import Chances, padded
from gpusw.kernels.run import Rows
from gpusw.kernels.sliced_spins import sliced_steps
from gpusw.methods.attempts import new_run
from gpusw.methods.method import MOST_LANES, PILOT_KEY, Correction, chances, opening_probability
from gpusw.methods.relaxation import expected_sweeps
from gpusw.methods.sliced_tables import sliced_tables, slots
from gpusw.models import Model
from gpusw.models.forms import Floats, compact
from gpusw.models.reductions import Problem, Unsuited
from gpusw.sampling.choice import prepared
from gpusw.steps.costs import COSTS
from gpusw.steps.phases import has_plain_phases
from gpusw.steps.scaling import Scaling
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch, Space, Target

#: A flooding kernel is compiled for each of these numbers of bonds into a site, or out of it.
_FANS = (2, 3, 4, 8)
#: On more, a flood takes so many passes that labelling the clusters is quicker.
_MOST_FLOODED_SITES = 1 << 20
#: A flood visits so many rows of a lattice abreast, so that no visit waits for the one before.
_ROWS_ABREAST = 4
#: Bonds are turned only if the odds of their rare state are below this. At even odds they would
#: merely alternate, and so remember their start.
_MOST_ODDS_TO_TURN = 0.8
#: Far from a transition turning gains nothing. So bonds are drawn afresh once in this many steps
#: for each step by which the transition slows the clusters.
_PERIOD_PER_SLOWING = 4
#: Turning divides that slowing by about this.
_TURNING_GAIN = 1.5
#: The sites that keep one thread of a team busy.
_SITES_PER_THREAD = 8
#: The heat bath's steps from one independent state to the next, in relaxation times.
_RELAXATIONS_TO_FORGET = 1.4


class Stepper(ABC):
    """One kind of step, for one model. Making it raises `Unsuited` if it cannot serve."""

    name: ClassVar[str]
    #: A CPU core advances this many states in the time of one.
    together: ClassVar[int] = 1
    correction: Correction
    #: About what one step costs it, for each of those states.
    step_nanoseconds: float

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        #: How many threads one job can keep busy.
        self.parallelism = max(2, problem.graph.n_nodes // _SITES_PER_THREAD)

    @abstractmethod
    def steps_to_forget(self, affordable: float) -> float:
        """About how many steps lead from one independent state to the next.

        That is infinite unless the steps are known to reach every phase, and to leave it.
        Finding out may take ``affordable`` nanoseconds.
        """

    def advance(self, target: Target, key: int, rows: Rows, steps: int) -> None:
        """Advance the rows in place. Each call needs a key of its own."""
        self.correction.apply(target.xp, rows.items)
        target.run(self._launch(key, rows, steps))
        self.correction.apply(target.xp, rows.items)

    @abstractmethod
    def _launch(self, key: int, rows: Rows, steps: int) -> Launch: ...


class ClusterStepper(Stepper):
    """Recolours whole clusters. A field is a ghost site, whose cluster keeps its colour."""

    name = "swendsen-wang"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        form, graph = problem.clusters, problem.clusters.graph
        self.correction = Correction(problem, form.flips)
        self.step_nanoseconds = COSTS.swendsen_wang_element * (graph.n_edges + graph.n_nodes)
        nodes = Space(np.int32, padded(graph.n_nodes))
        bonds = Space(np.int32, padded(graph.n_edges))
        self.groups = (
            Network(graph.n_nodes, graph.n_edges, graph.edges, int(form.q), form.ghost_colour),
            chances(opening_probability(form.couplings)),
            cluster_steps.Clusters(nodes, nodes, nodes, bonds, bonds),
        )

    def steps_to_forget(self, affordable: float) -> float:
        # With two colours they mix on any graph. With more, a first-order transition traps them.
        if self.problem.q > 2 and not has_plain_phases(self.problem):
            return math.inf
        return 1 + Scaling(self.problem.whole).slowness

    def _launch(self, key: int, rows: Rows, steps: int) -> Launch:
        return Launch(
            Kernel(cluster_steps.swendsen_wang_steps),
            (cluster_steps.Steps(key, steps), rows, *self.groups),
            jobs=rows.n_rows,
            parallelism=self.parallelism,
            nanoseconds=steps * self.step_nanoseconds,
        )


class MultiClusterStepper(Stepper):
    """Flips the clusters that hold any of a few uniform sites."""

    name = "multi-cluster"
    together = GROUP * MOST_LANES

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.form = form = problem.clusters
        graph = form.graph
        if form.q != 2 or form.ghost_colour >= 0 or graph.n_nodes > _MOST_FLOODED_SITES:
            raise Unsuited(
                f"it needs two colours, no field and {_MOST_FLOODED_SITES:,} sites or less"
            )
        self._ends = _forwards(graph)
        fan = max(np.bincount(ends, minlength=1).max() for ends in self._ends.T)
        if not 1 <= fan <= _FANS[-1]:
            raise Unsuited("it needs a small degree")
        self.fan = next(each for each in _FANS if each >= fan)
        self.correction = Correction(problem, form.flips)
        self.scaling = scaling = Scaling(problem.whole)
        self.step_nanoseconds = (
            COSTS.flood_bond * graph.n_edges
            + COSTS.flood_seed * scaling.seeds
            + COSTS.flood_pass * self.fan * graph.n_nodes * scaling.passes
        )
        #: Whether `census` tells a state's energy and magnetisation.
        self.counts_suffice = form.couplings.ndim == 0 and not self.correction.is_needed
        #: As in `Renewal`.
        self.period = 1
        if form.couplings.ndim == 0 and self._rare_chances[1] < _MOST_ODDS_TO_TURN:
            self.period += int(_PERIOD_PER_SLOWING * (scaling.slowness - 1))

    def steps_to_forget(self, affordable: float) -> float:
        return 1 + (self.scaling.slowness - 1) / (_TURNING_GAIN if self.period > 1 else 1)

    def census(
        self, target: Target, key: int, rows: Rows, stride: int, rounds: int
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Advance the rows, and after every ``stride`` steps count their sites of colour 1 and the
        bonds whose ends differ. Both results have shape (rows, rounds)."""
        skipped = rows.first % GROUP
        counts = target.xp.zeros((2, rounds, len(_groups(rows)) * GROUP), np.int32)
        census = flooding.Census(stride, counts.shape[-1], counts[0], counts[1])
        target.run(self._launch(key, rows, stride * rounds, census))
        ones, cuts = to_host(counts)[..., skipped : skipped + rows.n_rows]
        return ones.T, cuts.T

    def _launch(
        self, key: int, rows: Rows, steps: int, census: flooding.Census | None = None
    ) -> Launch:
        nowhere = np.zeros(1, np.int32)
        *bonds, flood = self._tables
        constants = (("FAN", self.fan), ("ONE_CHANCE", self.form.couplings.ndim == 0))
        census = census or flooding.Census(1, 0, nowhere, nowhere)
        return Launch(
            Kernel(flooding.sliced_cluster_steps, constants, job_per_lane=True),
            (cluster_steps.Steps(key, steps), rows, *bonds, census, flood),
            jobs=len(_groups(rows)),
            parallelism=self.parallelism,
            nanoseconds=steps * GROUP * self.step_nanoseconds,
        )

    @cached_property
    def _rare_chances(self) -> Floats:
        """That a bond enters its rare state: if it is drawn afresh, and if it is turned."""
        coupling = self.form.couplings
        rare, usual = sorted([opening_probability(coupling), np.exp(-np.abs(coupling))])
        return np.array([rare, rare / usual])

    @cached_property
    def _tables(self) -> tuple[flooding.Mesh, flooding.Renewal, Chances, flooding.Flood]:
        graph, opening = self.form.graph, opening_probability(self.form.couplings)
        if opening.ndim:
            renewal, thresholds = flooding.Renewal(1, 0, np.zeros(2, np.int32)), chances(opening)
        else:
            sixteenths = np.minimum(16 * self._rare_chances, 15).astype(np.int32)
            renewal = flooding.Renewal(self.period, -int(opening > 0.5), sixteenths)
            thresholds = chances(*(16 * self._rare_chances - sixteenths))
        visits = _visits(graph, self._ends, self.fan)
        sites = Space(np.int32, graph.n_nodes, "lane")
        return (
            flooding.Mesh(self.scaling.seeds, graph.n_edges, graph.edges, visits),
            renewal,
            thresholds,
            flooding.Flood(
                reached=sites,
                spins=sites,
                opened=Space(np.int32, graph.n_edges, "lane"),
                column=Space(np.int32, graph.n_nodes),
            ),
        )


class SiteStepper(Stepper):
    """Sweeps single sites by the heat bath."""

    name = "heat-bath"
    together = GROUP

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.form = form = problem.free
        if form.q != 2 or compact(np.abs(form.couplings)).ndim or slots(form.graph) is None:
            raise Unsuited("it needs two colours, couplings of one size and a small degree")
        self.correction = Correction(problem, None)
        self.step_nanoseconds = COSTS.heat_bath_element * (form.graph.n_nodes + form.graph.n_edges)

    def steps_to_forget(self, affordable: float) -> float:
        """Where the chain's own bounds meet, it has forgotten every state that it can be in."""
        sweeps = expected_sweeps(self.form, GROUP)
        if sweeps is None:
            sweeps = self._sweeps_to_meet(1 + int(affordable / (2 * GROUP * self.step_nanoseconds)))
        # The last of the sites takes so many relaxation times to settle.
        relaxations = math.log(GROUP * self.form.graph.n_nodes)
        return 1 + _RELAXATIONS_TO_FORGET * sweeps / relaxations

    def _sweeps_to_meet(self, limit: int) -> float:
        target, n_sites = Cpu(1), self.form.graph.n_nodes
        rows = Rows(np.empty((GROUP, n_sites), self.problem.dtype), 0, GROUP, n_sites, 0, 1)
        run = new_run(target, np.array([PILOT_KEY]), _groups(rows), limit, forward_limit=limit)
        bounding, groups = self._tables
        nanoseconds = 2 * limit * GROUP * self.step_nanoseconds
        target.run(Launch(bounding, (run, rows, *groups), 1, self.parallelism, nanoseconds))
        return float(run.met[0]) or math.inf

    def _launch(self, key: int, rows: Rows, steps: int) -> Launch:
        bounding, groups = self._tables
        return Launch(
            bounding._replace(function=sliced_steps),
            (cluster_steps.Steps(key, steps), rows, *groups),
            jobs=len(_groups(rows)),
            parallelism=self.parallelism,
            nanoseconds=steps * GROUP * self.step_nanoseconds,
        )

    @cached_property
    def _tables(self) -> tuple[Kernel, tuple[object, ...]]:
        return sliced_tables(self.form)


STEPPERS: dict[str, type[Stepper]] = {
    kind.name: kind for kind in (MultiClusterStepper, SiteStepper, ClusterStepper)
}
_made: weakref.WeakKeyDictionary[Model, dict[str, Stepper]] = weakref.WeakKeyDictionary()


def stepper_for(model: Model, kind: str) -> Stepper:
    """Raises `Unsuited` if this kind of step cannot serve."""
    made = _made.setdefault(model, {})
    if kind not in made:
        made[kind] = STEPPERS[kind](prepared(model).problem)
    return made[kind]


def _groups(rows: Rows) -> NDArray[np.int64]:
    return np.arange(rows.first // GROUP, -(-(rows.first + rows.n_rows) // GROUP))


def _forwards(graph: Graph) -> NDArray[np.int32]:
    """Each bond's ends, in the order in which a pass should carry a flood along it.

    Bonds between cells of a lattice lead forwards already, and those within a cell are made to.
    """
    if graph.geometry is None or len(graph.geometry.shape) == len(graph.geometry.sides):
        return graph.edges
    geometry = graph.geometry
    places = np.arange(graph.n_nodes) if geometry.mask is None else np.flatnonzero(geometry.mask)
    one, other = (places // geometry.shape[-1])[graph.edges.T]
    return np.where((one == other)[:, None], np.sort(graph.edges, axis=1), graph.edges)


def _visits(graph: Graph, ends: NDArray[np.int32], fan: int) -> NDArray[np.int32]:
    """`Mesh.visits`. A slot that no bond fills holds the site itself, which adds nothing."""
    sites = np.arange(graph.n_nodes, dtype=np.int32)
    order = sites
    if graph.geometry is not None and graph.geometry.mask is None:
        row, along = np.divmod(sites, math.prod(graph.shape[len(graph.geometry.sides) - 1 :]))
        band, lag = np.divmod(row, _ROWS_ABREAST)
        order = np.lexsort((lag, along + lag, band)).astype(np.int32)
    halves = []
    for (sources, catchers), turns in ((ends.T, order), (ends.T[::-1], order[::-1])):
        pairs = np.zeros((graph.n_nodes, fan, 2), np.int32)
        pairs[..., 0] = sites[:, None]
        bonds = np.argsort(catchers, kind="stable")
        is_filled = np.arange(fan) < np.bincount(catchers, minlength=graph.n_nodes)[:, None]
        pairs[is_filled] = np.column_stack([sources[bonds], bonds])
        halves.append(np.column_stack([sites, pairs.reshape(graph.n_nodes, -1)])[turns])
    return np.concatenate(halves)
