"""The two orders in which the bond heat bath sweeps a graph. Each is part of the method: another
order gives other samples, of the same law."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.adjacency import adjacency
from gpusw.graphs.graph import Graph
from gpusw.kernels.dissection import Links, Scratch, TileTree, dissect
from gpusw.targets.cpu import Cpu
from gpusw.targets.launch import Kernel, Launch

Indices = NDArray[np.int32]

#: A scattered sweep is shuffled within windows of this many bonds: that keeps the floods in a
#: team's slice short, and a full shuffle would miss the cache.
_WINDOW = 1 << 15
#: A lattice of more bonds is swept a cube at a time, with this smaller window for each cube.
_BONDS_IN_CACHE, _CUBE_WINDOW = 1 << 17, 1 << 12
#: A team's slice is at most this share of a window. In a dissection's order a slice is one region,
#: which floods take longer to cross the larger it is.
_BONDS_PER_THREAD, _MOST_THREADS_IF_DISSECTED = 32, 128
#: Larger graphs are not dissected, since one vector of their samples would take gigabytes.
MOST_DISSECTED_BONDS = 1 << 20
#: Past this sum of squared cuts for each bond, the forest is as quick as the sliced kernel. It is
#: about 5 on a 64 x 64 lattice, and 45 on 16 x 16 x 16.
_MOST_SQUARED_CUTS = 100
#: About what `dissection` takes for each bond.
DISSECTION_NANOSECONDS = 2500


class Order(NamedTuple):
    """A sweep, and the nodes' ranks. A cluster takes the colour that its highest node drew."""

    bonds: Indices  # at each position of the sweep
    ranks: Indices  # node 0, which may be a ghost, has the highest
    ends: Indices  # two ranks at each position
    parallelism: int  # how many threads the forest can keep busy on one sample


class Dissection(NamedTuple):
    order: Order
    tree: TileTree  # with its heights by rank
    squared_cuts: int  # the sum over all tiles


def scattered_order(graph: Graph) -> Order:
    """It costs little to make, and suits a team of threads on one sample."""
    n_bonds, cubes = graph.n_edges, _cubes(graph)
    window = min(max(n_bonds, 1), _WINDOW if cubes is None else _CUBE_WINDOW)
    shuffle = np.argsort(_hashes(window)).astype(np.int32)
    bonds = (np.arange(0, n_bonds, window, dtype=np.int32)[:, None] + shuffle).ravel()
    bonds = bonds[bonds < n_bonds]
    # Levels as in a skip list keep the trees shallow, with hubs near the top. Within a level the
    # nodes keep their order, so that neighbours, and the few much-visited nodes, share cache lines.
    levels = np.frexp((graph.degrees + 0.5) / ((_hashes(graph.n_nodes) >> np.uint64(12)) + 1.0))[1]
    levels[0] = np.iinfo(np.int8).max
    if cubes is None:
        by_rank = np.argsort(levels.astype(np.int8), kind="stable")
    else:
        nodes = np.argsort(cubes, kind="stable")
        by_rank = nodes[np.argsort(levels.astype(np.int8)[nodes], kind="stable")]
        bonds = np.argsort(cubes[graph.edges[:, 0]], kind="stable").astype(np.int32)[bonds]
    return _order(graph, bonds, by_rank, window // _BONDS_PER_THREAD)


def _cubes(graph: Graph) -> NDArray[np.uint16] | None:
    """For a large lattice, each site's cube. The numbers may wrap round, which does no harm."""
    geometry = graph.geometry
    if geometry is None or graph.n_edges <= _BONDS_IN_CACHE:
        return None
    cells = _CUBE_WINDOW * math.prod(geometry.sides) / graph.n_edges
    side = max(2, round(cells ** (1 / len(geometry.sides))))
    cubes = np.zeros((), np.uint16)
    for length in geometry.shape:
        along = (np.arange(length) // side).astype(np.uint16)
        cubes = cubes[..., None] * along[-1] + cubes[..., None] + along
    return cubes.ravel() if geometry.mask is None else cubes[geometry.mask]


def dissection(graph: Graph) -> Dissection | None:
    """The order that the sliced kernel needs; None if the graph has no small separators."""
    n_nodes, n_bonds = graph.n_nodes, graph.n_edges
    if not 0 < n_bonds <= MOST_DISSECTED_BONDS:
        return None
    lists = graph.derived(adjacency)
    hub_degree = 8 + 8 * n_bonds // int(np.count_nonzero(graph.degrees))
    links = Links(n_bonds, graph.edges, lists.starts, lists.neighbours, lists.bonds, hub_degree)
    begins, sizes, parents = np.zeros((3, 2 * n_bonds - 1), np.int32)
    sizes[0] = n_bonds
    tree = TileTree(
        order=np.arange(n_bonds, dtype=np.int32),
        begins=begins,
        sizes=sizes,
        parents=parents,
        heights=np.zeros(n_nodes, np.int32),
        allowance=np.array([_MOST_SQUARED_CUTS * n_bonds]),
    )
    owners, keys, by_key, best = np.zeros((4, n_bonds), np.int32)
    degrees, passed, queue = np.zeros((3, n_nodes + 1), np.int32)
    buckets, distances = np.zeros(4 * n_nodes + 8, np.int32), np.zeros(2 * n_nodes, np.int32)
    scratch = Scratch(owners, keys, by_key, best, buckets, degrees, passed, queue, distances)
    nanoseconds = DISSECTION_NANOSECONDS * n_bonds
    Cpu(1).run(Launch(Kernel(dissect), (links, tree, scratch), 1, 1, nanoseconds))
    if tree.allowance[0] < 0:
        return None
    # Nodes rank as the dissection eliminates them. Shuffling each seam keeps the forest shallow.
    tree.heights[0] = n_bonds + 1
    by_rank = np.argsort((tree.heights.astype(np.int64) << 40) | _tie_breakers(n_nodes))
    threads = min(n_bonds // _BONDS_PER_THREAD, _MOST_THREADS_IF_DISSECTED)
    order = _order(graph, tree.order, by_rank, threads)
    squared_cuts = _MOST_SQUARED_CUTS * n_bonds - int(tree.allowance[0])
    return Dissection(order, tree._replace(heights=tree.heights[by_rank]), squared_cuts)


def _order(graph: Graph, bonds: Indices, by_rank: NDArray[np.intp], threads: int) -> Order:
    ranks = np.empty(graph.n_nodes, np.int32)
    ranks[by_rank] = np.arange(graph.n_nodes)
    return Order(bonds, ranks, ranks[graph.edges.take(bonds, axis=0)], max(2, threads))


def _tie_breakers(count: int) -> NDArray[np.int64]:
    """Distinct numbers below 2^40, in a scattered order."""
    return ((_hashes(count) >> np.uint64(51)).astype(np.int64) << 27) | np.arange(count)


def _hashes(count: int) -> NDArray[np.uint64]:
    """Our own, since NumPy does not promise the same random numbers in every version."""
    keys = np.arange(1, count + 1, dtype=np.uint64)
    for _ in range(3):
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys
