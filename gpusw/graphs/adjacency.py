"""Each node's bonds, side by side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.graph import Graph


class Adjacency(NamedTuple):
    """Node v's entries run from ``starts[v]`` to ``starts[v + 1]``."""

    starts: NDArray[np.int64]
    neighbours: NDArray[np.int32]
    bonds: NDArray[np.int32]

    def table(self, values: NDArray[np.integer], padding: NDArray[np.int32]) -> NDArray[np.int32]:
        """A copy of ``padding`` in which each node's row begins with its entries' ``values``."""
        table = np.array(padding, order="C")
        table[np.arange(table.shape[1]) < np.diff(self.starts)[:, None]] = values
        return table


def adjacency(graph: Graph) -> Adjacency:
    ends = graph.edges.ravel()
    by_node = np.argsort(ends, kind="stable")
    starts = np.concatenate([[0], np.cumsum(graph.degrees)])
    return Adjacency(starts, ends[by_node ^ 1], (by_node >> 1).astype(np.int32))
