"""The random-cluster model."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gpusw.arguments import finite_number, one_of, to_host
from gpusw.errors import ArgumentError
from gpusw.graphs.convert import as_graph
from gpusw.models.critical import critical_beta
from gpusw.models.forms import Floats, compact, per_bond
from gpusw.models.immutable import Immutable

if TYPE_CHECKING:
    from gpusw.models.family import Family


class RandomCluster(Immutable):
    """The random-cluster model, with weight q^clusters p^open (1 - p)^closed.

    Parameters
    ----------
    graph
        As for `Ising`. A bond of weight w counts as w parallel bonds: its probability is
        1 - (1 - p)^w. A fixed boundary is wired: the outside is one more node, whose bonds are
        summed out.
    q
        Any real number above 0.
    p
        A probability, one per bond, or ``"critical"``.
    """

    _HOW_TO_VARY = "use replace (or with_p), or make a new model"
    PARAMETERS = ("p",)

    def __init__(self, graph: object, q: float, p: ArrayLike | str) -> None:
        self.graph = as_graph(graph)
        self.q = finite_number("q", q)
        if not 1e-100 <= self.q <= 1e100:
            raise ArgumentError(f"q must be above 0 (from 1e-100 to 1e100), not {q}")
        weights = compact(self.graph.weights)
        if (weights < 0).any():
            raise ArgumentError("a random-cluster model needs weights that are not negative")
        if isinstance(p, str):
            one_of("p", p, ["critical"])
            p = -math.expm1(-critical_beta(self.graph, self.q, np.ones(())))
        self.p = per_bond("p", p, self.graph)
        if (wrong := (self.p < 0) | (self.p > 1)).any():
            raise ArgumentError(f"p must be from 0 to 1, not {self.p[wrong][0]}")
        #: -ln(1 - p) for all bonds, or for each.
        self.couplings = compact(couplings_of(self.p, weights))
        self._seal()

    def replace(self, **changes: Any) -> Self:
        """Another model on the same graph, whose tables it shares.

        Parameters
        ----------
        **changes
            ``p``, as for a new model.

        Returns
        -------
        RandomCluster
        """
        for name in changes:
            one_of("parameter", name, self.PARAMETERS)
        return type(self)(self.graph, self.q, changes.get("p", self.p))

    def with_p(self, p: ArrayLike | str) -> Self:
        """``replace(p=p)``.

        Parameters
        ----------
        p
            A probability, one for each bond, or ``"critical"``.

        Returns
        -------
        RandomCluster
        """
        return self.replace(p=p)

    def vary(self, **arrays: ArrayLike) -> "Family":
        """Many models on this graph, which `sample` and `scan` take at once.

        Parameters
        ----------
        **arrays
            ``p``, of shape (members,) or (members, bonds).

        Returns
        -------
        Family
        """
        from gpusw.models.family import Family

        return Family(self, arrays)

    def describe(self, omit: Collection[str] = ()) -> str:
        """The model in a line, without the parameters named in ``omit``.

        Parameters
        ----------
        omit
            Names of parameters.

        Returns
        -------
        str
        """
        title = f"Random-cluster model with q = {self.q:g} on {self.graph.description}"
        p = "a p for each bond" if self.p.ndim else f"p {float(self.p):.8g}"
        return title if "p" in omit else f"{title}, {p}"

    def __str__(self) -> str:
        return self.describe()

    def log_weight(self, bonds: ArrayLike) -> Floats:
        """The log weight of one set of bonds (1 open, 0 closed), or of a batch.

        Parameters
        ----------
        bonds
            With the graph's bonds along the last axis.

        Returns
        -------
        float or ndarray
        """
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components
        from scipy.special import xlog1py

        given = np.asarray(to_host(bonds))
        n_nodes, n_edges = self.graph.n_nodes, self.graph.n_edges
        if given.shape[-1:] != (n_edges,) or not np.isin(given, (0, 1)).all():
            raise ArgumentError(f"bonds must be 0 or 1, with {n_edges} along the last axis")
        opened = given.reshape(math.prod(given.shape[:-1]), n_edges).astype(bool)
        with np.errstate(divide="ignore"):
            total = np.where(opened, np.log(-np.expm1(-self.couplings)), -self.couplings).sum(1)

        state, bond = np.nonzero(opened)
        ends = self.graph.edges[bond] + n_nodes * state[:, None]
        size = n_nodes * len(opened)
        count, cluster = connected_components(
            coo_array((np.ones(len(ends)), ends.T), shape=(size, size)), directed=False
        )
        cluster_weights = np.full(count, self.q)
        if (outside := self.graph.outside_bonds) is not None:
            crossings = np.bincount(cluster, np.tile(outside, len(opened)))
            apart = xlog1py(crossings, -self.p)
            cluster_weights = self.q * np.exp(apart) - np.expm1(apart)
            total += math.log(self.q)
        owner = np.empty(count, np.int64)
        owner[cluster] = np.arange(size) // n_nodes
        total += np.bincount(owner, np.log(cluster_weights), len(opened))
        return total.reshape(given.shape[:-1])[()]

    def __repr__(self) -> str:
        p = "one per bond" if self.p.ndim else f"{float(self.p):.8g}"
        return f"RandomCluster({self.graph}, q={self.q:g}, p={p})"


def couplings_of(p: Floats, weights: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(weights == 0, 0, -np.log1p(-p) * weights)
