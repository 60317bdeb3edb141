"""Other libraries' graphs and matrices, as a `Graph`."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusw.arguments import to_host
from gpusw.errors import ArgumentError, ArgumentTypeError
from gpusw.graphs.columns import Weight, choose_weight, may_be_weights, named_ends
from gpusw.graphs.graph import Graph, Reading
from gpusw.graphs.matrices import align_names, graph_from_matrix, require_square
from gpusw.graphs.pairs import Labels, Pairs, number_ids

if TYPE_CHECKING:
    import pandas as pd


def as_graph(source: Any, *, weight: Weight = None, symmetrise: str | None = None) -> Graph:
    """Another library's graph or square matrix as a `Graph`.

    Parameters
    ----------
    source
        A NetworkX or cuGraph graph; a square NumPy, SciPy, pandas or CuPy matrix; or a pandas
        table with the columns ``source`` and ``target``.
    weight
        The edge attribute or column that holds the weights, or ``"none"`` for weights of 1. The
        default is the one called ``weight``, or the like.
    symmetrise
        How to combine unequal weights of ``u v`` and ``v u``: ``"mean"``, ``"sum"``, ``"max"``
        or ``"min"``. By default they are an error.

    Returns
    -------
    Graph
    """
    if isinstance(source, Graph):
        if weight is not None or symmetrise is not None:
            raise ArgumentError("weight= and symmetrise= do not apply to what is already a Graph")
        return source
    try:
        if _derives_from(source, "networkx", "Graph"):
            return graph_from_networkx(source, weight, symmetrise)
        if _derives_from(source, "pandas", "DataFrame"):
            return _from_pandas(source, weight, symmetrise)
    except ArgumentError as error:
        error.add_note("gpusw.as_graph takes weight= and symmetrise=.")
        raise
    if _derives_from(source, "cugraph", "Graph"):
        return _from_cugraph(source, weight, symmetrise)
    matrix = to_host(source)
    if isinstance(matrix, np.ndarray) or hasattr(matrix, "tocsr"):
        return graph_from_matrix(matrix, weight, symmetrise)
    raise ArgumentTypeError(f"a {type(source).__name__} is not a graph; {_advice(source)}")


def is_bqm(source: object) -> bool:
    return _derives_from(source, "dimod", "BinaryQuadraticModel")


def graph_from_networkx(
    source: Any,
    weight: Weight,
    symmetrise: str | None,
    labels: Sequence[Hashable] | None = None,
    parallel: bool = True,
) -> Graph:
    """A NetworkX graph, where an edge without the weight attribute has weight 1."""
    labels = list(source) if labels is None else labels
    number_of = {node: number for number, node in enumerate(source)}
    edges = list(source.edges(data=True))
    defaults = source.graph.get("edge_default", {})
    given: dict[Hashable, list[object]] = {}
    for data in (defaults, *(data for *_, data in edges)):
        for name, value in data.items():
            given.setdefault(name, []).append(value)
    doubtful = [name for name, values in given.items() if may_be_weights(name, values)]
    name = choose_weight(list(given), weight, doubtful)

    ends = np.array([(number_of[u], number_of[v]) for u, v, _ in edges], np.int32).reshape(-1, 2)
    values = [data.get(name, defaults.get(name, 1)) for *_, data in edges]
    try:
        weights = None if name is None else np.array([float(value) for value in values])
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"an edge's {name!r} is no number ({error})") from None
    origin = None if name is None else f"attribute {name!r}"
    pairs = Pairs(ends, weights, labels, weights_from=origin)
    return pairs.graph(symmetrise, parallel=parallel and source.is_multigraph())


def noted(graph: Graph, **facts: Any) -> Graph:
    """A graph that is being read, with more facts in its `Reading`."""
    graph.reading = replace(graph.reading or Reading(), **facts)
    return graph


def _derives_from(source: object, package: str, name: str) -> bool:
    """`isinstance`, without importing the package."""
    bases = ((base.__module__.partition(".")[0], base.__name__) for base in type(source).__mro__)
    return (package, name) in bases


def _advice(source: object) -> str:
    if is_bqm(source):
        return "its linear terms would be lost, so use Ising(bqm, beta)"
    if isinstance(source, str | os.PathLike):
        return "for a file use read_graph(path)"
    if isinstance(source, list | tuple):
        return "use Graph(edges) for pairs of nodes, or numpy.array(rows) for a matrix"
    return "give a Graph, a NetworkX or cuGraph graph, or a square NumPy, SciPy or pandas matrix"


def _from_pandas(frame: "pd.DataFrame", weight: Weight, symmetrise: str | None) -> Graph:
    names = frame.columns.tolist()
    if (ends := named_ends(names)) and set(names) != set(frame.index[: len(names) + 1]):
        return _from_edge_table(frame, [names[end] for end in ends], weight, symmetrise)
    require_square(frame.shape)
    labels, order = align_names(frame.index.tolist(), names)
    try:
        entries = frame.iloc[:, order].to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"a matrix must hold real numbers ({error})") from None
    return graph_from_matrix(entries, weight, symmetrise, labels)


def _from_edge_table(
    frame: "pd.DataFrame",
    ends: list[Hashable],
    weight: Weight,
    symmetrise: str | None,
    nodes: Labels = (),
    parallel: bool = False,
) -> Graph:
    """A pandas table of edges. ``nodes`` may add some that have none."""
    import pandas as pd

    others = frame.drop(columns=ends)
    doubtful = [name for name in others if may_be_weights(name, others[name].dropna()[:1000])]
    name = choose_weight(list(others), weight, doubtful)
    weights = None if name is None else pd.to_numeric(frame[name], errors="coerce").to_numpy(float)
    if (empty := frame[ends].isna().any(axis=1)).any():
        raise ArgumentError(f"row {empty.idxmax()} of the table lacks a node")
    ids = frame[ends].to_numpy().flatten()
    ids = np.concatenate([ids, nodes]) if len(nodes) else ids
    positions, labels = number_ids(ids) if ids.dtype.kind in "iu" else pd.factorize(ids)
    return Pairs(
        positions[: 2 * len(frame)].reshape(-1, 2), weights, labels,
        lambda row: f"row {frame.index[row]}", None if name is None else f"column {name!r}",
    ).graph(symmetrise, parallel=parallel)  # fmt: skip


def _from_cugraph(source: Any, weight: Weight, symmetrise: str | None) -> Graph:
    if source.is_multi_gpu():
        raise ArgumentTypeError("a cuGraph graph must be on one GPU, not spread over several")
    # The list has the user's own column names. If there are none, it has "src", "dst" and None.
    frame = source.view_edge_list().to_pandas()
    frame.columns = frame.columns.fillna("weight")
    given = [source.source_columns, source.destination_columns]
    ends: list[Hashable] = ["src", "dst"] if given[0] is None else np.hstack(given).tolist()
    if len(ends) != 2:
        raise ArgumentTypeError("a cuGraph graph must have one column for each end of an edge")
    if weight is None:
        weight = source.weight_column if source.is_weighted() else "none"
    nodes = source.nodes().to_pandas().to_numpy()
    return _from_edge_table(frame, ends, weight, symmetrise, nodes, source.is_multigraph())
