"""Other libraries' graphs and matrices, as a `Graph`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.errors import ArgumentTypeError
from gpusw.graphs.graph import Graph


def graph_and_diagonal(source: Any) -> tuple[Graph, NDArray[np.float64] | None]:
    """``source`` as a graph, and each node's self-loop weight if any is not zero."""
    if isinstance(source, Graph):
        return source, None
    raise ArgumentTypeError(f"a {type(source).__name__} is not a graph")
