"""The two forms in which the methods see a model."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpusw.arguments import finite_array, require_memory
from gpusw.errors import ArgumentError
from gpusw.graphs.graph import Graph

Floats = NDArray[np.float64]
_NONE_HELD = np.broadcast_to(np.int16(-1), (1, 1))


@dataclass(frozen=True, eq=False)
class PottsForm:
    """Log weight: the sum of K [x_u = x_v] over bonds, plus the sum of H_v(x_v) over nodes.

    It ignores the graph's own weights and outside bonds.
    """

    graph: Graph
    q: int
    couplings: Floats  # K: one number for all bonds, or one each
    fields: Floats | None  # H: shape (n_nodes, q), and read-only, since equal rows may be one
    clamps: dict[int, int]  # node: colour

    def levelled(self) -> tuple["PottsForm", float]:
        """With each site's largest field at 0, where it rounds away no term that is added to it;
        and the constant that this takes from the log weight."""
        if self.fields is None:
            return self, 0.0
        distinct = unrepeated(self.fields)
        peaks = distinct.max(axis=1, keepdims=True)
        fields = np.broadcast_to(distinct - peaks, self.fields.shape)
        return replace(self, fields=fields), float(peaks.sum()) * (len(fields) // len(peaks))

    @property
    def bond_couplings(self) -> Floats:
        return np.broadcast_to(self.couplings, self.graph.n_edges)

    @property
    def gains(self) -> Floats:
        """How much each site's field favours colour 1 over colour 0."""
        if self.fields is None:
            return np.broadcast_to(0.0, self.graph.n_nodes)
        return self.fields[:, 1] - self.fields[:, 0]

    def as_members(self) -> "MemberForms":
        """As a family of one."""
        fields = np.zeros((1, 1, 1)) if self.fields is None else self.fields[None]
        held = _NONE_HELD
        if self.clamps:
            held = held.repeat(self.graph.n_nodes, axis=1)
            held[0, list(self.clamps)] = list(self.clamps.values())
        return MemberForms(self.graph, self.q, 1, self.couplings.reshape(1, -1), fields, held)

    def log_weight(self, colours: NDArray[np.integer]) -> Floats:
        """The log weight of each row of colours, whatever the clamps."""
        edges = self.graph.edges
        total = (colours[:, edges[:, 0]] == colours[:, edges[:, 1]]) @ self.bond_couplings
        if self.fields is not None:
            total += self.fields[np.arange(self.graph.n_nodes), colours].sum(axis=1)
        return total


@dataclass(frozen=True, eq=False)
class MemberForms:
    """Some members of a family, each as a `PottsForm`.

    Any axis may have length 1, which stands for all its places.
    """

    graph: Graph
    q: float
    count: int
    couplings: Floats  # by member and bond
    fields: Floats  # by member, node and colour
    held: NDArray[np.int16]  # by member and node: a clamp's colour, or -1

    def take(self, members: NDArray[np.int64]) -> "MemberForms":
        terms = {name: getattr(self, name) for name in ("couplings", "fields", "held")}
        taken = {name: array[members] for name, array in terms.items() if len(array) > 1}
        return replace(self, count=len(members), **taken)

    def each(self, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """For each member, whether all its flags are set."""
        return np.broadcast_to(flags.all(axis=tuple(range(1, flags.ndim))), self.count)


@dataclass(frozen=True, eq=False)
class ClusterForm:
    """A random-cluster model, and how to turn its clusters into the spins of ``n_sites`` sites.

    Unless ``ghost_colour`` is -1, node 0 is a ghost whose cluster takes it, and the sites follow.
    Two-colour sites marked in ``flips`` take the opposite of their cluster's colour.
    """

    graph: Graph
    q: float
    couplings: Floats  # -ln(1 - p): one number for all bonds, or one each
    n_sites: int
    ghost_colour: int = -1
    flips: NDArray[np.bool_] | None = None


def zero_fields(*shape: int) -> Floats:
    """The reductions work on several copies of this table."""
    what = f"a field on {shape[-2]:,} sites and {shape[-1]:,} colours"
    require_memory(what, 32 * math.prod(shape))
    return np.zeros(shape)


def sums_at_nodes(graph: Graph, values: Floats) -> Floats:
    """`Graph.sums_at_nodes`, for values that may have a first axis of members."""
    if values.ndim == 0:
        return values * graph.degrees
    rows = np.broadcast_to(values, (*values.shape[:-1], graph.n_edges))
    if rows.ndim == 1:
        return graph.sums_at_nodes(rows)
    places = graph.edges.ravel() + graph.n_nodes * np.arange(len(rows))[:, None]
    sums = np.bincount(places.ravel(), np.repeat(rows, 2), len(rows) * graph.n_nodes)
    return sums.reshape(len(rows), graph.n_nodes)


def compact(values: Floats) -> Floats:
    """One number if all the values are equal, so that uniform models cost nothing per bond."""
    values = np.asarray(values)
    if values.size == 0:
        return np.ones(())
    first = values.flat[0]
    return np.asarray(first) if not any(values.strides) or (values == first).all() else values


def unrepeated(values: Floats) -> Floats:
    """Without the copies that broadcasting made, along which it has length 1."""
    return values[tuple([slice(None if stride else 1) for stride in values.strides])]


def per_bond(name: str, value: ArrayLike, graph: Graph) -> Floats:
    """A user's number, or numbers for each bond."""
    values = finite_array(name, value)
    if values.shape not in ((), (graph.n_edges,)):
        raise ArgumentError(
            f"{name} must be a number or have shape ({graph.n_edges},), not {values.shape}"
        )
    if values.ndim and graph.outside_bonds is not None:
        raise ArgumentError(
            f"{name} has no entry for the bonds that cross the fixed boundary; give one number, "
            "or use a free lattice that is two sites wider and clamp its rim"
        )
    return values
