"""NumPy's ``.npy`` and ``.npz`` files, and SciPy's sparse ``.npz``. Pickles are never loaded."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import finite_array, require_memory, whole_number
from gpusw.errors import ArgumentError
from gpusw.graphs.columns import Weight, choose_weight, wants_no_weights
from gpusw.graphs.convert import noted
from gpusw.graphs.graph import Graph, check_size
from gpusw.graphs.matrices import graph_from_matrix, require_square
from gpusw.graphs.pairs import Labels, graph_from_pairs, number_ids
from gpusw.graphs.readers.files import open_binary


def load_array(file: IO[bytes]) -> NDArray[Any]:
    """One array, if the size that its header claims fits in memory."""
    npy = np.lib.format
    try:
        version = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version[0] == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        require_memory(f"an array of shape {shape}", math.prod(shape) * dtype.itemsize)
        if dtype.hasobject:
            raise ArgumentError("it holds Python objects, and loading those can run code")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except ArgumentError:
        raise
    except ValueError as error:
        raise ArgumentError(f"the array is truncated or damaged ({error})") from None


def read_npy(path: Path, weight: Weight, symmetrise: str | None, kind: str | None = None) -> Graph:
    """``kind`` is ``"edgelist"`` or ``"matrix"``; by default the shape decides."""
    with open_binary(path) as file:
        return _from_array(load_array(file), weight, symmetrise, kind)


def read_npz(path: Path, weight: Weight, symmetrise: str | None, kind: str | None = None) -> Graph:
    arrays = {}
    try:
        with open_binary(path) as file, zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = load_array(member)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise ArgumentError(f"the archive is truncated or damaged ({error})") from None
    if {"format", "shape", "data"} <= arrays.keys():
        return graph_from_matrix(_sparse_matrix(path, arrays["shape"]), weight, symmetrise)
    labels = arrays.pop("labels").ravel() if "labels" in arrays else None
    if "edges" not in arrays:
        if len(arrays) != 1:
            raise ArgumentError(
                "an .npz file must hold a SciPy sparse matrix, one array, or an array called "
                f"'edges'; this one has {', '.join(map(repr, arrays)) or 'nothing'}"
            )
        return _from_array(arrays.popitem()[1], weight, symmetrise, kind, labels)
    edges = arrays.pop("edges")
    n_nodes = arrays.pop("n_nodes", None)
    if labels is None and n_nodes is not None:
        check_size(count := whole_number("n_nodes", n_nodes, 1), 0)
        return _from_edges(edges, arrays, weight, symmetrise, range(count))
    return _from_edges(edges, arrays, weight, symmetrise, labels)


def _sparse_matrix(path: Path, shape: NDArray[Any]) -> Any:
    from scipy.sparse import load_npz

    require_square(shape.ravel().tolist())
    try:
        with open_binary(path) as file:
            matrix = load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)  # SciPy's compiled code trusts the indices
    except (KeyError, NotImplementedError, TypeError, ValueError) as error:
        raise ArgumentError(f"the sparse matrix is damaged ({error})") from None
    return matrix


def _from_array(
    array: NDArray[Any],
    weight: Weight,
    symmetrise: str | None,
    kind: str | None,
    labels: Labels | None = None,
) -> Graph:
    if array.dtype.kind not in "biuf" or array.ndim != 2:
        raise ArgumentError(
            f"the array must be a table of real numbers, not {array.dtype} of shape {array.shape}"
        )
    if kind is None:
        square = array.shape[0] == array.shape[1]
        may_be_edges = array.shape[1] in (2, 3) and _are_ids(array[:, :2])
        if square and may_be_edges:
            raise ArgumentError(
                'this array could be an edge list or a matrix; say format="edgelist" or '
                'format="matrix"'
            )
        kind = "matrix" if square else "edgelist"
    if kind == "edgelist":
        return _from_edges(array, {}, weight, symmetrise, labels)
    if labels is not None and len(labels) != len(array):
        raise ArgumentError(f"there are {len(labels)} labels for {len(array)} nodes")
    return graph_from_matrix(array, weight, symmetrise, labels)


def _from_edges(
    edges: NDArray[Any],
    others: dict[str, NDArray[Any]],
    weight: Weight,
    symmetrise: str | None,
    labels: Labels | None,
) -> Graph:
    if edges.ndim != 2 or edges.shape[1] not in (2, 3) or not _are_ids(edges[:, :2]):
        raise ArgumentError(
            f"an array of shape {edges.shape} is neither a square matrix nor rows of two node "
            "numbers and perhaps a weight"
        )
    per_edge = {name: array for name, array in others.items() if array.shape == (len(edges),)}
    if edges.shape[1] == 3 and (weight is None or wants_no_weights(weight)):
        weights, origin = (edges[:, 2], "column 3") if weight is None else (None, None)
    else:
        name = choose_weight(list(others), weight, list(per_edge))
        if name is not None and name not in per_edge:
            raise ArgumentError(f"the array {name!r} must have one number for each edge")
        weights, origin = (None, None) if name is None else (others[str(name)], f"array {name!r}")
    ends: NDArray[np.integer] = edges[:, :2].astype(np.int64)
    if labels is None:
        ends, labels = number_ids(ends)
    elif ends.size and ends.max() >= len(labels):
        raise ArgumentError(f"an edge names node {ends.max()}, but there are {len(labels)} nodes")
    checked = None if weights is None else finite_array("the weights", weights)
    graph = graph_from_pairs(ends, checked, labels, symmetrise, place="row {}".format)
    return noted(graph, weights_from=origin)


def _are_ids(array: NDArray[Any]) -> bool:
    if array.dtype.kind not in "iuf":
        return False
    return bool(((array >= 0) & (array < 2**53) & (array == np.trunc(array))).all())
