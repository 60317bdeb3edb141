"""Graphs, fields and clamps from files. pandas, SciPy and NetworkX load only when needed."""

from gpusw.graphs.readers.formats import FORMATS, describe, read_graph
from gpusw.graphs.readers.labels import find_label
from gpusw.graphs.readers.node_values import read_node_values

__all__ = ["FORMATS", "describe", "find_label", "read_graph", "read_node_values"]
