"""`read_graph`: the choice of reader, and the report on what it read."""

import re
from pathlib import Path

from gpusw.arguments import one_of
from gpusw.errors import ArgumentError, ArgumentTypeError
from gpusw.graphs.columns import Weight
from gpusw.graphs.convert import noted
from gpusw.graphs.graph import Graph, Reading
from gpusw.graphs.pairs import SYMMETRISE_RULES
from gpusw.graphs.readers.adjacency import read_adjacency
from gpusw.graphs.readers.arrays import read_npy, read_npz
from gpusw.graphs.readers.edge_lists import (
    ATTRIBUTE_DICT,
    attribute_as_column,
    read_edge_list,
    read_gset,
)
from gpusw.graphs.readers.files import FilePath, open_text, reading, refuse_unread_format, suffix
from gpusw.graphs.readers.layout import find_layout, table_format
from gpusw.graphs.readers.markup import read_gml, read_graphml
from gpusw.graphs.readers.matrix_market import read_matrix_market
from gpusw.graphs.readers.table import Table

_READERS = {
    "mtx": read_matrix_market,
    "gml": read_gml,
    "graphml": read_graphml,
    "npy": read_npy,
    "npz": read_npz,
}
FORMATS = ("edgelist", "matrix", "gset", *_READERS)
_SIGNATURES = {
    "mtx": r"\A\s*%%?MatrixMarket",
    "graphml": r"\A\s*<(\?xml|graphml)",
    "gml": r"^\s*graph\s*\[",
}
_OPENING = 1 << 16


def read_graph(
    path: FilePath,
    *,
    format: str | None = None,
    weight: Weight = None,
    symmetrise: str | None = None,
) -> Graph:
    """The graph in a file, which may be gzipped. `describe` says what was read.

    Rows that name the same pair with the same weight, in either order, are one bond. Self loops
    are no bonds. Nodes keep the order in which the file declares them; otherwise integer ids are
    sorted, and names come as they first appear.

    Parameters
    ----------
    format
        One of `FORMATS`. By default the extension and the content decide.
    weight
        The name of the column or attribute that holds the weights, a column number from 1, or
        ``"none"`` for weights of 1. The default is the one called ``weight`` or the like, or the
        third of three unnamed columns.
    symmetrise
        How to combine a pair's unequal weights: ``"mean"``, ``"sum"``, ``"max"`` or ``"min"``.
        By default they are an error.
    """
    if format is not None:
        one_of("format", format, FORMATS)
    if symmetrise is not None:
        one_of("symmetrise rule", symmetrise, SYMMETRISE_RULES)
    if weight is True or not isinstance(weight, str | int | None):
        raise ArgumentTypeError(f'weight must be a name, a column number or "none", not {weight!r}')
    with reading(path) as file:
        extension = suffix(file)[1:]
        if format in ("edgelist", "matrix") and extension in ("npy", "npz"):
            read = read_npy if extension == "npy" else read_npz
            return noted(read(file, weight, symmetrise, format), format=extension)
        if format is None:
            refuse_unread_format(file)
            format = extension if extension in _READERS else _signed_format(file)
        if format in _READERS:
            return noted(_READERS[format](file, weight, symmetrise), format=format)
        return _read_table(file, format, weight, symmetrise)


def describe(graph: Graph) -> str:
    """One line on a graph: its size, its weights, and what reading it dropped or merged."""
    parts = [_counted(graph.n_nodes, "node"), _counted(graph.n_edges, "bond")]
    facts = graph.reading or Reading()
    if facts.weights_from is not None:
        parts.append(f"weights from {facts.weights_from}")
    else:
        parts.append("unweighted" if (graph.weights == 1).all() else "weighted")
    if graph.reading is not None:
        rule = f" by their {facts.symmetrise}" if facts.symmetrise else ""
        parts.append(f"{_counted(facts.self_loops, 'self loop')} dropped")
        parts.append(f"{_counted(facts.reversed_pairs, 'reversed pair')} merged{rule}")
        if facts.repeated_pairs:
            parts.append(f"{_counted(facts.repeated_pairs, 'repeated row')} merged{rule}")
        if facts.title_lines:
            parts.append(f"{_counted(facts.title_lines, 'title line')} skipped")
    return (f"{facts.format}: " if facts.format else "") + ", ".join(parts)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _opening(path: Path) -> str:
    with open_text(path) as file:
        return file.read(_OPENING)


def _signed_format(path: Path) -> str | None:
    """The format that a text file's first lines announce, if they do."""
    opening = _opening(path)
    if re.match(r"\s*(\*Vertices|\*Network|<!DOCTYPE html|<html|[\[{]\s*[\[{\"])", opening, re.I):
        raise ArgumentError(
            "this is Pajek, HTML or JSON, which is not read; save an edge list or GraphML"
        )
    found = (name for name, sign in _SIGNATURES.items() if re.search(sign, opening[:4096], re.M))
    return next(found, None)


def _read_table(path: Path, format: str | None, weight: Weight, symmetrise: str | None) -> Graph:
    if format in (None, "edgelist") and ATTRIBUTE_DICT.search(opening := _opening(path)):
        rewrite, name = attribute_as_column(opening, weight)
        graph = read_edge_list(find_layout(Table(path, rewrite)), None, symmetrise, certain=True)
        return noted(graph, format="edgelist", weights_from=name and f"attribute {name!r}")
    layout = find_layout(Table(path))
    chosen = format or table_format(layout, weight, symmetrise)
    if chosen == "edgelist":
        graph = read_edge_list(layout, weight, symmetrise, certain=format is not None)
    else:
        graph = (read_gset if chosen == "gset" else read_adjacency)(layout, weight, symmetrise)
    return noted(graph, format=chosen, title_lines=len(layout.title))
