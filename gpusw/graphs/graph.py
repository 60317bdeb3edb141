"""The one graph type."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpusw.arguments import finite_array, require_memory, to_host, whole_number
from gpusw.errors import ArgumentError, ArgumentTypeError, ImmutableError, TooLargeError
from gpusw.graphs.geometry import Geometry

# A forest link holds a node and a time in 63 bits; these limits keep both within it.
MAX_NODES = 1 << 27
MAX_EDGES = 1 << 29
_BYTES_PER_NODE, _BYTES_PER_EDGE = 60, 70

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """What was decided while a file or another library's object became a graph."""

    self_loops: int = 0
    reversed_pairs: int = 0
    repeated_pairs: int = 0
    symmetrise: str | None = None
    weights_from: str | None = None
    format: str | None = None
    title_lines: int = 0
    constant: float = 0.0  # what a UAI file's log weight has beyond its model's


def check_size(n_nodes: int, n_edges: int) -> None:
    """Refuse a graph that is past the limits, or too large to sample on this machine."""
    for count, limit, what in ((n_nodes, MAX_NODES, "nodes"), (n_edges, MAX_EDGES, "bonds")):
        if count > limit:
            raise TooLargeError(f"the graph has {count:,} {what}; the limit is {limit:,}")
    size = _BYTES_PER_NODE * n_nodes + _BYTES_PER_EDGE * n_edges
    require_memory(f"a graph of {n_nodes:,} nodes and {n_edges:,} bonds", size)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


class Graph:
    """An undirected multigraph. It is immutable.

    Parameters
    ----------
    edges
        Shape (n_edges, 2): each row is one bond between two nodes, numbered from 0. Parallel bonds
        add.
    weights
        One number per bond. The default is 1.
    n_nodes
        The default is the number of labels, or else the largest node number plus one.
    labels
        One distinct label per node. The default is the node numbers.

    Attributes
    ----------
    geometry
        For a lattice, how it was made; otherwise None.
    outside_bonds
        With a fixed boundary, each node's number of bonds to the outside; otherwise None.
    self_loops
        If the file or matrix had self loops, each node's self-loop weight; otherwise None.
    reading
        If the graph was read or converted, what was merged and dropped; otherwise None.
    """

    def __init__(
        self,
        edges: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        n_nodes: int | None = None,
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        pairs = _node_pairs(edges)
        given_labels = None if labels is None else _distinct(labels)
        largest = int(pairs.max(initial=-1))
        if n_nodes is None:
            n_nodes = largest + 1 if given_labels is None else len(given_labels)
        self.n_nodes = whole_number("the number of nodes (n_nodes)", n_nodes, 1)
        self.n_edges = len(pairs)
        check_size(self.n_nodes, self.n_edges)
        if largest >= self.n_nodes:
            raise ArgumentError(f"a bond names node {largest}, but there are {n_nodes} nodes")
        if given_labels is not None and len(given_labels) != self.n_nodes:
            raise ArgumentError(f"there are {len(given_labels)} labels for {n_nodes} nodes")
        self._labels = range(self.n_nodes) if given_labels is None else given_labels
        self.edges: NDArray[np.int32] = np.array(pairs, dtype=np.int32, order="C")
        ones = np.broadcast_to(1.0, self.n_edges)
        self.weights = ones if weights is None else finite_array("weights", weights)
        if (shape := self.weights.shape) != (self.n_edges,):
            raise ArgumentError(f"weights has shape {shape}, but there are {self.n_edges} bonds")
        self.geometry: Geometry | None = None
        self.outside_bonds: NDArray[np.signedinteger] | None = None
        self.self_loops: NDArray[np.float64] | None = None
        self.reading: Reading | None = None
        self._derived: dict[Hashable, Any] = {}

    @cached_property
    def labels(self) -> Sequence[Hashable]:
        """Each node's label."""
        given = self._labels
        return tuple(given.tolist()) if isinstance(given, np.ndarray) else given

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample: a whole lattice's shape, or else (n_nodes,)."""
        if self.geometry is None or self.geometry.mask is not None:
            return (self.n_nodes,)
        return self.geometry.shape

    @property
    def description(self) -> str:
        """The graph in words, such as ``"a ring of 64 sites"``."""
        if self.geometry is not None:
            return self.geometry.describe(self.n_nodes)
        return f"a graph of {counted(self.n_nodes, 'node')} and {counted(self.n_edges, 'bond')}"

    @cached_property
    def degrees(self) -> NDArray[np.int64]:
        """Each node's number of bonds."""
        return np.bincount(self.edges.ravel(), minlength=self.n_nodes)

    def sums_at_nodes(self, values: ArrayLike) -> NDArray[np.float64]:
        """For each node, the sum of ``values`` over its bonds."""
        return np.bincount(self.edges.ravel(), np.repeat(values, 2), self.n_nodes)

    def index(self, label: Hashable) -> int:
        """Find a node.

        Parameters
        ----------
        label
            Its label or, on a lattice, its coordinates.

        Returns
        -------
        int
            The node's number.
        """
        if self.geometry is not None and isinstance(label, tuple):
            return self._index_at(self.geometry, label)
        if isinstance(self.labels, range):
            if isinstance(label, int | np.integer) and int(label) in self.labels:
                return self.labels.index(int(label))
        elif label in self._numbers:
            return self._numbers[label]
        examples = ", ".join(map(repr, self.labels[:4]))
        raise ArgumentError(f"no node has the label {label!r}; the labels begin {examples}")

    def derived(self, make: "Callable[[Graph], T]") -> T:
        """``make(self)``, computed once, so that models on one graph share its preparation."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return self._derived[make]

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def _index_at(self, geometry: Geometry, site: tuple[int, ...]) -> int:
        try:
            number = int(np.ravel_multi_index(site, geometry.shape))
        except (TypeError, ValueError):
            raise ArgumentError(f"{site} is no site of a {geometry.shape} lattice") from None
        if geometry.mask is None:
            return number
        if not geometry.mask[site]:
            raise ArgumentError(f"the mask leaves out site {site}")
        return int(np.count_nonzero(geometry.mask.ravel()[:number]))

    def __setattr__(self, name: str, value: object) -> None:
        """What is derived from a graph is kept, so each attribute is set only once."""
        if name != "reading" and getattr(self, name, None) is not None:
            raise ImmutableError(f"a graph's {name} cannot be changed; make a new Graph")
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            vars(self)[name] = value

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_derived": {}}

    def __repr__(self) -> str:
        lattice = ""
        if self.geometry is not None:
            lattice = f"{'x'.join(map(str, self.geometry.sides))} {self.geometry.kind} lattice, "
        return f"Graph({lattice}{self.n_nodes} nodes, {self.n_edges} bonds)"


def _node_pairs(edges: ArrayLike) -> NDArray[np.integer]:
    try:
        pairs = np.asarray(to_host(edges))
    except ValueError:
        raise ArgumentError("edges must have two nodes in every row") from None
    if pairs.size == 0:
        return np.empty((0, 2), np.int32)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ArgumentError(f"edges must have shape (n_edges, 2), not {pairs.shape}")
    if pairs.dtype.kind == "f" and (np.abs(pairs) < 2**53).all() and (pairs % 1 == 0).all():
        pairs = pairs.astype(np.int64)
    if pairs.dtype.kind not in "iu":
        raise ArgumentTypeError("edges must hold whole node numbers; give names in labels=")
    if pairs.min() < 0:
        raise ArgumentError(f"node numbers start at 0, but a bond names node {pairs.min()}")
    if (loops := np.flatnonzero(pairs[:, 0] == pairs[:, 1])).size:
        raise ArgumentError(f"row {loops[0]} of edges is a self loop, which is no bond; omit it")
    return pairs.astype(np.int64) if pairs.dtype.kind == "u" else pairs


def _distinct(labels: Iterable[Hashable]) -> Sequence[Hashable] | NDArray[np.integer]:
    if isinstance(labels, range):
        return labels
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "i" and labels.ndim == 1:
        ids = labels.copy()
        if (ids[1:] > ids[:-1]).all():
            return ids  # millions of sorted ids need no set, and no Python ints until asked for
    listed = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
    if len(set(listed)) < len(listed):
        twice = Counter(listed).most_common(1)[0][0]
        raise ArgumentError(f"the label {twice!r} is given to more than one node")
    return listed
