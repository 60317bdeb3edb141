"""Lattices, and a few named graphs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpusw.arguments import one_of, whole_number
from gpusw.errors import ArgumentError
from gpusw.graphs.graph import Geometry, Graph, check_size

KINDS = ("hypercubic", "triangular", "honeycomb")
BOUNDARIES = ("periodic", "free", "fixed")
_MAX_AXES = 27
_ABSENT, _OUTSIDE = -1, -2


def lattice(
    shape: int | Sequence[int],
    *,
    kind: str = "hypercubic",
    boundary: str | Sequence[str] = "periodic",
    mask: ArrayLike | None = None,
) -> Graph:
    """A lattice, with its sites numbered in row-major order.

    Parameters
    ----------
    shape
        The sides. A periodic side of 2 has a double bond; a periodic side of 1 has none.
    kind
        ``"hypercubic"``, with any number of axes; ``"triangular"``, the square lattice with the
        diagonal from (i, j) to (i + 1, j + 1); or ``"honeycomb"``, where ``shape`` counts cells of
        two sites, so that a sample has shape ``(*shape, 2)``.
    boundary
        ``"periodic"``, ``"free"`` or ``"fixed"``, for all axes or one each. Beyond a fixed
        boundary the neighbours hold +1, or colour 0.
    mask
        True at the sites to keep. Samples on a masked lattice are flat, in the order of
        ``array[mask]``.

    Examples
    --------
    >>> lattice((64, 64))
    Graph(64x64 hypercubic lattice, 4096 nodes, 8192 bonds)
    """
    geometry = _geometry(shape, kind, boundary, mask)
    n_sites = math.prod(geometry.shape)
    numbers = np.arange(n_sites, dtype=np.int32).reshape(geometry.shape)
    if geometry.mask is not None:
        n_sites = int(geometry.mask.sum())
        numbers[geometry.mask] = np.arange(n_sites)
        numbers[~geometry.mask] = _ABSENT

    pairs = []
    outside_bonds = np.zeros(n_sites, np.int8)
    for sources, targets, step in _bond_families(geometry, numbers):
        ahead = _shifted(targets, step, geometry.boundary)
        pairs.append(np.stack([sources.ravel(), ahead.ravel()], axis=1))
        if "fixed" in geometry.boundary:
            behind = _shifted(sources, [-along for along in step], geometry.boundary)
            outside_bonds[sources[(ahead == _OUTSIDE) & (sources >= 0)]] += 1
            outside_bonds[targets[(behind == _OUTSIDE) & (targets >= 0)]] += 1
    edges = np.stack(pairs, axis=1).reshape(-1, 2)
    real = (edges[:, 0] >= 0) & (edges[:, 1] >= 0) & (edges[:, 0] != edges[:, 1])

    graph = Graph(edges if real.all() else edges[real], n_nodes=n_sites)
    graph.geometry = geometry
    graph.outside_bonds = outside_bonds if outside_bonds.any() else None
    return graph


def complete_graph(n: int) -> Graph:
    """The graph with one bond between each pair of ``n`` nodes."""
    n = whole_number("n", n, 1)
    check_size(n, n * (n - 1) // 2)
    return Graph(np.column_stack(np.triu_indices(n, 1)), n_nodes=n)


def path_graph(n: int) -> Graph:
    """An open chain of ``n`` nodes."""
    return lattice([n], boundary="free")


def cycle_graph(n: int) -> Graph:
    """A ring of ``n`` nodes."""
    return lattice([n])


def _geometry(
    shape: int | Sequence[int], kind: str, boundary: str | Sequence[str], mask: ArrayLike | None
) -> Geometry:
    given = list(shape) if isinstance(shape, list | tuple | np.ndarray) else [shape]
    sides = tuple(whole_number("a lattice side", side, 1) for side in given)
    if not 1 <= len(sides) <= _MAX_AXES:
        raise ArgumentError(f"a lattice has from 1 to {_MAX_AXES} axes, not {len(sides)}")
    if one_of("lattice kind", kind, KINDS) != "hypercubic" and len(sides) != 2:
        raise ArgumentError(f"a {kind} lattice has 2 axes, not {len(sides)}")
    per_axis = list(boundary) if isinstance(boundary, list | tuple) else [boundary] * len(sides)
    if len(per_axis) != len(sides):
        raise ArgumentError(f"there are {len(per_axis)} boundaries for {len(sides)} axes")
    boundaries = tuple(one_of("boundary", name, BOUNDARIES) for name in per_axis)

    whole = Geometry(sides, kind, boundaries)
    bonds_per_cell = len(sides) if kind == "hypercubic" else 3
    check_size(math.prod(whole.shape), math.prod(sides) * bonds_per_cell)
    if mask is None:
        return whole
    kept = np.asarray(mask)
    if kept.shape != whole.shape:
        raise ArgumentError(f"the mask has shape {kept.shape}, and the lattice {whole.shape}")
    if not np.isin(kept, (0, 1)).all() or not kept.any():
        raise ArgumentError("the mask must hold only True and False, and keep at least one site")
    return Geometry(sides, kind, boundaries, kept.astype(bool))


def _bond_families(
    geometry: Geometry, numbers: NDArray[np.int32]
) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int32], Sequence[int]]]:
    """Each direction of bond: its source sites, its target sites, and the step between cells."""
    if geometry.kind == "honeycomb":
        for step in ((0, 0), (1, 0), (0, 1)):
            yield numbers[..., 1], numbers[..., 0], step
        return
    for unit_step in np.eye(numbers.ndim, dtype=int).tolist():
        yield numbers, numbers, unit_step
    if geometry.kind == "triangular":
        yield numbers, numbers, (1, 1)


def _shifted(
    numbers: NDArray[np.int32], step: Sequence[int], boundary: Sequence[str]
) -> NDArray[np.int32]:
    """The site one ``step`` on from each site. Past a free side there is none, even at a corner."""
    moved = np.roll(numbers, [-along for along in step], range(numbers.ndim))
    for name, beyond in (("fixed", _OUTSIDE), ("free", _ABSENT)):
        for axis, along in enumerate(step):
            if along and boundary[axis] == name:
                np.moveaxis(moved, axis, 0)[-1 if along > 0 else 0] = beyond
    return moved
