"""Orders in which to sum out a graph's nodes, so that the tables stay small."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gpusw.graphs.adjacency import adjacency
from gpusw.graphs.graph import Graph

#: No wider table fits the budget, even with two colours.
MAX_WIDTH = 25
MAX_NODES = 1 << 18
_MAX_SEARCHED_NODES, _MAX_NODES_FOR_FILL = 30_000, 2000
#: An order with fewer two-colour entries than this is not worth improving on.
_GOOD_ENOUGH = 1 << 12

#: Each node in turn, with its scope: the later nodes that it then depends on.
Order = list[tuple[int, set[int]]]


def entries(order: Order, q: int) -> int:
    return sum(q ** len(scope) for _, scope in order)


def has_few_cycles(graph: Graph) -> bool:
    return graph.n_edges < 1.25 * graph.n_nodes


def plain_order(graph: Graph) -> Order | None:
    """The best of the orders that take no search, or None if all are too wide."""
    if graph.n_nodes > MAX_NODES or graph.n_edges > 4 * MAX_WIDTH * graph.n_nodes:
        return None
    numbers = np.arange(graph.n_nodes)
    longest_first = numbers.reshape(graph.shape).transpose(np.argsort(graph.shape)[::-1]).ravel()
    return _best(_eliminated(graph, nodes.tolist()) for nodes in (numbers, longest_first))


def best_order(graph: Graph) -> Order | None:
    if graph.n_nodes > MAX_NODES or graph.n_edges > 4 * MAX_WIDTH * graph.n_nodes:
        return None
    best = graph.derived(plain_order)
    # A search takes 0.1 ms a node, and seldom helps a large graph with many cycles.
    if graph.n_nodes > _MAX_SEARCHED_NODES and not has_few_cycles(graph):
        return best
    for search in (_fewest_neighbours, _narrowest_band, _least_fill):
        if best is None or entries(best, 2) > _GOOD_ENOUGH + 8 * graph.n_nodes:
            best = _best([best, search(graph)])
    return best


def _best(orders: Iterable[Order | None]) -> Order | None:
    return min(filter(None, orders), key=lambda order: entries(order, 2), default=None)


def _neighbours(graph: Graph, node: int) -> set[int]:
    lists = graph.derived(adjacency)
    return set(lists.neighbours[lists.starts[node] : lists.starts[node + 1]].tolist())


def _eliminated(graph: Graph, nodes: list[int]) -> Order | None:
    places = np.argsort(nodes).tolist()
    inherited: dict[int, set[int]] = {}
    order = []
    for place, node in enumerate(nodes):
        near = _neighbours(graph, node) | inherited.pop(node, set())
        scope = {other for other in near if places[other] > place}
        if len(scope) > MAX_WIDTH:
            return None
        if scope:
            inherited.setdefault(min(scope, key=places.__getitem__), set()).update(scope)
        order.append((node, scope))
    return order


def _narrowest_band(graph: Graph) -> Order | None:
    """Breadth first from a far node, which sweeps along a strip however it is numbered."""
    nodes = list(range(graph.n_nodes))
    for _ in range(2):
        nodes = list(_breadth_first(graph, nodes))[::-1]
    return _eliminated(graph, nodes)


def _breadth_first(graph: Graph, starts: list[int]) -> Iterator[int]:
    seen: set[int] = set()
    for start in starts:
        queue = [] if start in seen else [start]
        seen.add(start)
        for node in queue:
            new = sorted(_neighbours(graph, node) - seen)
            seen.update(new)
            queue += new
        yield from queue


def _fewest_neighbours(graph: Graph) -> Order | None:
    return _greedy(graph, lambda near, node: len(near[node]))


def _least_fill(graph: Graph) -> Order | None:
    def fill(near: list[set[int]], node: int) -> int:
        if len(near[node]) > MAX_WIDTH:
            return MAX_WIDTH**2
        return sum(b not in near[a] for a, b in itertools.combinations(near[node], 2))

    return _greedy(graph, fill) if graph.n_nodes <= _MAX_NODES_FOR_FILL else None


def _greedy(graph: Graph, score: Callable[[list[set[int]], int], int]) -> Order | None:
    near = [_neighbours(graph, node) for node in range(graph.n_nodes)]
    scores = [score(near, node) for node in range(graph.n_nodes)]
    heap = sorted(zip(scores, range(graph.n_nodes), strict=True))
    order = []
    while heap:
        value, node = heapq.heappop(heap)
        if value != scores[node]:
            continue
        scope, scores[node] = near[node], -1
        if len(scope) > MAX_WIDTH:
            return None
        order.append((node, scope))
        for other in scope:
            near[other] |= scope
            near[other] -= {node, other}
        for other in scope:
            scores[other] = score(near, other)
            heapq.heappush(heap, (scores[other], other))
    return order
