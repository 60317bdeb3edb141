"""Moves that take given states to new ones, and leave the model's law as it is."""

import dataclasses
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from gpusw.graphs.adjacency import adjacency
from gpusw.kernels import cluster_steps as kernels
from gpusw.kernels.randomness import padded
from gpusw.kernels.run import Rows, Run
from gpusw.kernels.sliced_spins import GROUP, sliced_steps
from gpusw.methods import swendsen_wang
from gpusw.methods.method import Correction, chances, opening_probability
from gpusw.methods.spin_heat_bath import SpinHeatBath
from gpusw.models.forms import PottsForm
from gpusw.models.reductions import Problem, Unsuited
from gpusw.targets.launch import Kernel, Launch, Space, Target

_WOLFF_DEGREES = (4, 6, 8)


class BondDrawer:
    """Edwards and Sokal's bonds: each satisfied bond opens with probability 1 - exp(-|K|)."""

    def __init__(self, form: PottsForm) -> None:
        self.n_edges = form.graph.n_edges
        self.groups = (
            kernels.Satisfied(form.graph.edges, (form.bond_couplings < 0).view(np.int8)),
            chances(opening_probability(form.couplings)),
            kernels.Kept(Space(np.int32, padded(self.n_edges))),
        )

    def draw(self, target: Target, key: int, spins: Rows) -> Any:
        bonds = target.xp.empty((spins.n_rows, self.n_edges), np.int8)
        out = Rows(bonds, spins.first, spins.n_rows, self.n_edges, 0, 1)
        groups = (kernels.Steps(key, 1), spins, out, *self.groups)
        sizes = (spins.n_rows, max(2, self.n_edges // 8), 20 + 2 * self.n_edges)
        target.run(Launch(Kernel(kernels.spins_to_bonds), groups, *sizes))
        return bonds


class Stepper(ABC):
    name: ClassVar[str]
    correction: Correction
    #: About what one step of one state costs a CPU core.
    step_nanoseconds: float

    @abstractmethod
    def __init__(self, problem: Problem) -> None: ...

    def advance(self, target: Target, key: int, rows: Rows, steps: int) -> None:
        """Advance the rows in place. Each call needs a key of its own."""
        self.correction.apply(target.xp, rows.items)
        target.run(self._launch(key, rows, steps))
        self.correction.apply(target.xp, rows.items)

    @abstractmethod
    def _launch(self, key: int, rows: Rows, steps: int) -> Launch: ...


class SwendsenWangStepper(Stepper):
    name = "swendsen-wang"

    def __init__(self, problem: Problem) -> None:
        self.form = form = problem.clusters
        self.correction = Correction(problem, form.flips)
        self.step_nanoseconds = 50 + 3 * form.graph.n_edges + 4 * form.graph.n_nodes
        nodes = Space(np.int32, padded(form.graph.n_nodes))
        bonds = Space(np.int32, padded(form.graph.n_edges))
        work = kernels.Clusters(nodes, nodes, nodes, bonds, bonds)
        self.groups = (*swendsen_wang.network(form), work)

    def _launch(self, key: int, rows: Rows, steps: int) -> Launch:
        groups = (kernels.Steps(key, steps), rows, *self.groups)
        sizes = (rows.n_rows, swendsen_wang.parallelism(self.form), steps * self.step_nanoseconds)
        return Launch(Kernel(kernels.swendsen_wang_steps), groups, *sizes)


class WolffStepper(Stepper):
    name = "wolff"

    def __init__(self, problem: Problem) -> None:
        form, graph = problem.clusters, problem.clusters.graph
        most = int(graph.degrees.max())
        if form.ghost_colour >= 0 or form.couplings.ndim or most > _WOLFF_DEGREES[-1]:
            raise Unsuited("it needs one coupling, no field and a small degree")
        self.correction = Correction(problem, form.flips)
        degree = next(degree for degree in _WOLFF_DEGREES if degree >= most)
        self.step_nanoseconds = 50 + degree * graph.n_nodes**0.875
        constants = (("DEGREE", degree), ("BITS_PER_SITE", 1 << math.ceil(math.log2(degree))))
        self.kernel = Kernel(kernels.wolff_steps, constants)
        lists = graph.derived(adjacency)
        own = np.repeat(np.arange(graph.n_nodes, dtype=np.int32)[:, None], degree, axis=1)
        self.groups = (
            kernels.Adjacent(int(form.q), lists.table(lists.neighbours, own)),
            chances(opening_probability(form.couplings)),
            kernels.Growth(
                Space(np.int32, padded(kernels.WOLFF_WORDS)), Space(np.int32, graph.n_nodes + 1)
            ),
        )

    def _launch(self, key: int, rows: Rows, steps: int) -> Launch:
        groups = (kernels.Steps(key, steps), rows, *self.groups)
        return Launch(self.kernel, groups, rows.n_rows, 1, steps * self.step_nanoseconds)


class HeatBathStepper(Stepper):
    name = "heat-bath"

    def __init__(self, problem: Problem) -> None:
        self.spins = SpinHeatBath(problem)
        if not self.spins.is_sliced:
            raise Unsuited("it needs a model that can be bit-sliced")
        self.correction = Correction(problem, None)
        self.step_nanoseconds = self.spins.sweep_nanoseconds / GROUP

    def _launch(self, key: int, rows: Rows, steps: int) -> Launch:
        units = np.arange(rows.first // GROUP, -(-(rows.first + rows.n_rows) // GROUP))
        launch = self.spins.launch(Run(key, units, steps, units), rows, len(units))
        kernel = dataclasses.replace(launch.kernel, function=sliced_steps)
        return dataclasses.replace(launch, kernel=kernel)
