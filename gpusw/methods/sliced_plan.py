"""The sliced bond kernel's program for one graph, and how a device's threads share it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusw.arguments import free_memory
from gpusw.graphs.graph import Graph
from gpusw.kernels import circuits
from gpusw.kernels.bond_randomness import GROUP, colour_digits
from gpusw.kernels.circuits import Draft, Tiles
from gpusw.kernels.sliced_bonds import BOND_ROWS, Program, Words, sliced_bonds
from gpusw.kernels.sweep_program import STEP, Places, ProgramBuffers, write_program
from gpusw.methods.bond_orders import Indices, dissection
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch, Space

#: Room for each bond, and for any graph. A square lattice needs about 70 gates and 30 items.
_GATES_PER_BOND, _LISTED_PER_BOND, _ROOM_FOR_ANY = 200, 100, 1 << 16
#: A join prefetches the labels of items that come next, and so reads a little past the lists' end.
_READ_AHEAD = 3
#: Shorter names would save little, and each length is a kernel to compile.
_FEWEST_NAME_BITS = 6
#: About what `write_program` takes for each bond.
PROGRAM_NANOSECONDS = 3500
#: A CPU's nanoseconds in one sweep of one call: for each bond, gate, and bit of a renamed label.
_BOND, _GATE, _RENAMED_BIT = 125, 1.8, 0.48
#: About how many gates a bond has, and how many renamings each unit of a squared cut makes.
_USUAL_GATES, RENAMINGS_PER_SQUARED_CUT = 57, 9
#: A CPU thread's most memory, tables included: for each bond, and for any graph.
_BYTES_PER_BOND, _BYTES_FOR_ANY = 2048, 1 << 26
#: Half an AVX-512 vector takes less memory.
_FEWEST_LANES = 8
CPU_PATCH_RIM = 12
#: The lanes of all the renamings in a chunk, which then fits a first-level cache.
_CHUNK_LANES = 256
#: How many GPU threads can run at once, for each of `Target.cores`.
_THREADS_PER_CORE = 384


class Layout(NamedTuple):
    """How a team works. See `kernels.columns`."""

    columns: int
    #: One, or an even number, since each keeps to one bound.
    helpers: int
    #: The longest rim in a patch, at most `circuits.PATCH_RIM`.
    patch_rim: int
    #: See `sliced_labels.CHUNK`.
    chunk: int = 16

    @property
    def samples(self) -> int:
        return GROUP * self.columns

    @property
    def threads(self) -> int:
        return self.columns * self.helpers


#: From the one that finishes a call soonest to the one that wastes the least work. With each, a
#: launch is worth about so many times as many forest samples, for each of `Target.cores`, as a
#: call is on a CPU. These are estimates, and are not measured.
GPU_LAYOUTS = {Layout(1, 32, 12, 16): 1.5, Layout(16, 8, 8, 8): 3.1, Layout(32, 4, 8, 8): 5.2}


class SlicedPlan(NamedTuple):
    layout: Layout
    n_nodes: int
    n_bonds: int
    program: Program
    name_bits: int
    n_labels: int
    n_slots: int
    #: In one sweep, of one bound.
    n_renamings: int
    n_gates: int

    @property
    def sweep_nanoseconds(self) -> float:
        """For one call on a CPU, whatever its number of lanes."""
        return _sweep_nanoseconds(self.n_bonds, self.n_gates, self.n_renamings, self.name_bits)

    def kernel(self, is_crossed: bool, is_family: bool) -> Kernel:
        # A GPU and AVX-512 have the registers for two labels, which share a renaming's loads.
        together = 2 if self.layout.helpers > 1 or self.layout.columns >= 16 else 1
        constants = {
            "NAME_BITS": self.name_bits,
            "HELD_WORDS": together * self.name_bits,
            "TOGETHER": together,
            "CHUNK": self.layout.chunk,
            "CROSSED": is_crossed,
            "MIXED_MEMBERS": is_family,
        }
        return Kernel(sliced_bonds, tuple(constants.items()), columns=self.layout.columns)

    def memory(self, q: int) -> Words:
        """For samples of q colours or, if q is 0, of bonds."""
        colours = colour_digits(q) * in_groups(self.n_nodes) if q else 0
        return Words(
            apart=Space(np.int32, 1, "thread"),  # on a CPU, rounded up to a whole word
            units=Space(np.int32, 2 * GROUP, "column"),
            renamings=Space(np.int32, 4 * self.name_bits * self.layout.chunk, "column"),
            slots=Space(np.int32, 2 * self.n_slots, "column"),
            labels=Space(np.int32, 2 * self.name_bits * self.n_labels, "column"),
            bonds=Space(np.int32, BOND_ROWS * in_groups(self.n_bonds) + colours, "column"),
            items=Space(np.int32, self.n_nodes if q else self.n_bonds),
        )

    def bytes_for(self, q: int) -> int:
        """A CPU thread's memory, and the tables."""
        lanes = self.layout.columns
        tables = self.program.steps.nbytes + self.program.lists.nbytes + self.program.gates.nbytes
        return tables + sum(space.size(1, lanes, lanes) for space in self.memory(q))


def in_groups(count: int) -> int:
    """Rounded up to whole groups."""
    return -(-count // GROUP) * GROUP


def likely_sweep_nanoseconds(n_bonds: int, renamings_per_bond: float) -> float:
    """`SlicedPlan.sweep_nanoseconds`, before there is a plan."""
    name_bits = max(_FEWEST_NAME_BITS, 2.5 + math.log2(n_bonds + 1) / 2)
    return n_bonds * _sweep_nanoseconds(1, _USUAL_GATES, renamings_per_bond, name_bits)


def likely_renamings(n_bonds: int, dimensions: int) -> float:
    """For each bond of a lattice. In two dimensions each level above the patches adds as many."""
    if dimensions <= 2:
        return 6.5 * math.log2(max(n_bonds / 32, 1))
    return 18 * n_bonds ** (1 - 2 / dimensions)


def _sweep_nanoseconds(bonds: float, gates: float, renamings: float, name_bits: float) -> float:
    return _BOND * bonds + _GATE * gates + _RENAMED_BIT * 2 * name_bits * renamings


def gpu_plan(graph: Graph, cores: int, jobs: int, worth: float) -> SlicedPlan | None:
    """None if the forest would end sooner. A CPU's call is ``worth`` so many forest samples."""
    for layout in GPU_LAYOUTS:
        at_once = GROUP * _THREADS_PER_CORE * cores // layout.helpers
        if jobs <= at_once:
            break
    pays = min(jobs, at_once) >= GPU_LAYOUTS[layout] * worth * cores
    return plan_in_layout(graph, layout) if pays else None


def cpu_plan(graph: Graph, target: Cpu, q: int) -> SlicedPlan | None:
    """None if the graph has no dissection, or if the plan would take too much memory."""
    allowed = max(_BYTES_PER_BOND * graph.n_edges, _BYTES_FOR_ANY)
    for lanes in (target.lanes, min(target.lanes, _FEWEST_LANES)):
        plan = plan_in_layout(graph, Layout(lanes, 1, CPU_PATCH_RIM, _CHUNK_LANES // lanes))
        if plan and plan.bytes_for(q) <= min(allowed, free_memory() // 4):
            return plan
    return None


def plan_in_layout(graph: Graph, layout: Layout) -> SlicedPlan | None:
    # Even one thread gains from rounds, since a gate then need not wait for the one before.
    plan = graph.derived(_Planner(max(layout.helpers, 2), layout.patch_rim))
    return plan._replace(layout=layout) if plan else None


@dataclass(frozen=True)
class _Planner:
    """Equal planners share one plan through `Graph.derived`."""

    gates_per_round: int
    patch_rim: int

    def __call__(self, graph: Graph) -> SlicedPlan | None:
        if (found := graph.derived(dissection)) is None:
            return None
        tree, n_bonds = found.tree, graph.n_edges
        rim_at, n_seam, n_rim, widest, depth, inside, outside, named = _zeros(8, len(tree.sizes))
        fronts = _room(2 * int(tree.sizes.sum(dtype=np.int64)))
        tiles = Tiles(tree.begins, tree.sizes, tree.parents, fronts, rim_at, n_seam, n_rim)
        names = np.zeros(graph.n_nodes, np.int32)
        places = Places(
            tree.heights, names, found.order.ends, widest, depth, inside, outside, named
        )
        draft = self._draft(graph.n_nodes)
        most_listed = _LISTED_PER_BOND * n_bonds + _ROOM_FOR_ANY
        most_gates = (_GATES_PER_BOND + 10 * self.gates_per_round) * n_bonds + _ROOM_FOR_ANY
        buffers = ProgramBuffers(
            steps=_room(STEP * (14 * n_bonds + 1)),
            lists=_room(most_listed + _READ_AHEAD),
            gates=np.empty(4 * (most_gates + self.gates_per_round), np.int16),
            totals=np.zeros(7, np.int64),
            most_listed=most_listed,
            most_gates=most_gates,
            gates_per_round=self.gates_per_round,
            patch_rim=self.patch_rim,
        )
        groups = (tiles, places, draft, buffers)
        Cpu(1).run(Launch(Kernel(write_program), groups, 1, 1, PROGRAM_NANOSECONDS * n_bonds))

        n_steps, n_listed, n_gates, n_labels, n_names, n_renamings, n_sweep_gates = (
            buffers.totals.tolist()
        )
        if n_listed > most_listed or n_gates > most_gates:
            return None
        program = Program(
            n_steps,
            buffers.steps[: STEP * n_steps].copy(),
            buffers.lists[: n_listed + _READ_AHEAD].copy(),
            buffers.gates[: 4 * (n_gates + self.gates_per_round)],
        )
        name_bits = max(_FEWEST_NAME_BITS, (n_names - 1).bit_length())
        n_slots = int(draft.counts[circuits.SLOTS])
        layout = Layout(0, self.gates_per_round, self.patch_rim)
        return SlicedPlan(
            layout,
            graph.n_nodes,
            n_bonds,
            program,
            name_bits,
            n_labels,
            n_slots,
            n_renamings,
            n_sweep_gates,
        )

    def _draft(self, n_nodes: int) -> Draft:
        n_values, n_tiles = circuits.MOST_VALUES + 2, 2 * circuits.PATCH_BONDS
        longest_front = 2 * circuits.PATCH_RIM
        return Draft(
            counts=np.zeros(4, np.int64),
            operands=_room(3 * n_values),
            pivots=_room(3 * n_tiles * circuits.FRONT_MATRIX),
            matrices=_room(2 * n_tiles * circuits.RIM_MATRIX),
            matrix=_room(circuits.FRONT_MATRIX),
            nodes=_room(longest_front),
            places=_room(n_nodes),
            slots=_room(n_values),
            rounds=_room(n_values),
            filled=_room(n_values),
            placed=_room(n_values * self.gates_per_round),
            spare=_room(n_values),
        )


def _room(count: int) -> Indices:
    """Only the part that gets written takes memory."""
    return np.empty(count, np.int32)


def _zeros(rows: int, count: int) -> Indices:
    return np.zeros((rows, count), np.int32)
