"""Exact samples from Ising, Potts and random-cluster models, on CPU and GPU."""

from gpusw.errors import (
    ArgumentError,
    ArgumentTypeError,
    DeviceError,
    Error,
    MissingExtraError,
    NotCoalescedError,
    TooLargeError,
)
from gpusw.graphs.graph import Graph
from gpusw.graphs.lattices import complete_graph, cycle_graph, lattice, path_graph
from gpusw.models import Ising, Potts, RandomCluster
from gpusw.version import __version__

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "DeviceError",
    "Error",
    "Graph",
    "Ising",
    "MissingExtraError",
    "NotCoalescedError",
    "Potts",
    "RandomCluster",
    "TooLargeError",
    "__version__",
    "complete_graph",
    "cycle_graph",
    "lattice",
    "path_graph",
]
