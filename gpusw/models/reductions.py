"""Clamp, ghost and gauge reductions: from a model to the forms that the methods sample."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.graph import Graph
from gpusw.models.fingerprint import fingerprints
from gpusw.models.forms import (
    ClusterForm,
    Floats,
    MemberForms,
    PottsForm,
    compact,
    unrepeated,
    zero_fields,
)
from gpusw.models.random_cluster import RandomCluster
from gpusw.models.spin_model import MAX_COLOURS, SpinModel

#: Stands for p = 1 where a coupling must be finite. The bond is closed with chance e^-100.
_CERTAIN_COUPLING = 100.0


class Unsuited(Exception):
    """Why a reduction or a method cannot serve a model."""


class Problem:
    """One model's forms, each made when it is first needed.

    Attributes
    ----------
    whole
        The model as colours on its own graph; for a random-cluster model, the Potts model that it
        is coupled to, if there is one.
    base, step
        Colour c stands for the value ``base + step c``.
    """

    def __init__(self, model: SpinModel | RandomCluster) -> None:
        self.graph, self.q = model.graph, model.q
        self.wants_bonds = isinstance(model, RandomCluster)
        self.base, self.step, self.offset = 0, 1, 0.0
        self.dtype = np.int8 if self.q <= 128 else np.int16
        #: What a row of samples holds.
        self.states = "bonds" if self.wants_bonds else "spins"
        self.row_length = self.graph.n_edges if self.wants_bonds else self.graph.n_nodes
        self.row_dtype = np.int8 if self.wants_bonds else self.dtype
        if isinstance(model, RandomCluster):
            self._bond_model: tuple[Floats, Floats] | None = (model.couplings, model.p)
        else:
            self._bond_model = None
            self.whole, self.offset = model.form()
            self.base, self.step = int(model.palette[0]), int(model.palette[1] - model.palette[0])

    @cached_property
    def whole(self) -> PottsForm:
        assert self._bond_model is not None
        if self.q % 1 or not 2 <= self.q <= MAX_COLOURS:
            raise Unsuited(f"it colours sites, so q must be a whole number from 2 to {MAX_COLOURS}")
        fields = None
        if self.graph.outside_bonds is not None:
            fields = zero_fields(self.graph.n_nodes, int(self.q))
            fields[:, 0] = np.minimum(self._wired_couplings(), _CERTAIN_COUPLING)
        couplings = np.asarray(np.minimum(self._bond_model[0], _CERTAIN_COUPLING))
        return PottsForm(self.graph, int(self.q), couplings, fields, {})

    @property
    def notation(self) -> str:
        """How a sample is written down. Models with one form may differ in this."""
        return f"{self.states} {self.base} {self.step}"

    @cached_property
    def fingerprint(self) -> int:
        """Different for different models, unless they differ only by rounding."""
        form = self.bonds if self.wants_bonds else self.whole
        if isinstance(form, ClusterForm):
            form = PottsForm(form.graph, self.q, form.couplings, None, {})  # type: ignore[arg-type]
        return int(fingerprints(form.as_members())[0])

    @cached_property
    def free(self) -> PottsForm:
        """Without clamps or bonds of strength 0. A clamped site is left isolated, in no field."""
        return self._unclamped[0]

    @property
    def log_constant(self) -> float:
        """The model's ln Z, less that of `free`."""
        return self.offset + self._unclamped[1]

    @cached_property
    def clusters(self) -> ClusterForm:
        """The random-cluster model whose clusters, once coloured, give `free`."""
        return cluster_form(self.free)

    @cached_property
    def bonds(self) -> ClusterForm:
        """A random-cluster model itself. Its bonds come first, then any to a wired boundary."""
        assert self._bond_model is not None
        graph, couplings = self.graph, self._bond_model[0]
        if graph.outside_bonds is None:
            return ClusterForm(graph, self.q, couplings, graph.n_nodes)
        graph, couplings = _with_ghost(graph, couplings, self._wired_couplings())
        return ClusterForm(graph, self.q, couplings, self.graph.n_nodes, 0)

    @cached_property
    def _unclamped(self) -> tuple[PottsForm, float]:
        return _fold_clamps(self.whole)

    def _wired_couplings(self) -> Floats:
        assert self._bond_model is not None and self.graph.outside_bonds is not None
        with np.errstate(divide="ignore"):
            each = -np.log1p(-self._bond_model[1])
        return np.where(self.graph.outside_bonds, each, 0) * self.graph.outside_bonds


def cluster_form(form: PottsForm) -> ClusterForm:
    """Fields become bonds to a ghost, and for two colours a gauge takes the signs away."""
    graph, couplings, n_sites = form.graph, form.couplings, form.graph.n_nodes
    ghost_colour = -1
    if form.fields is not None:
        ghost_colour, pulls = _pulls(unrepeated(form.fields))
        if pulls.any():
            graph, couplings = _with_ghost(graph, couplings, pulls)
        else:
            ghost_colour = -1
    flips = None
    if graph.n_edges and (couplings < 0).any():
        if form.q > 2:
            raise Unsuited("with more than two colours, it needs couplings that are not negative")
        flips = _gauge(graph, np.broadcast_to(couplings < 0, graph.n_edges))[-n_sites:]
    return ClusterForm(graph, form.q, compact(np.abs(couplings)), n_sites, ghost_colour, flips)


def member_clusters(forms: MemberForms) -> Iterator[tuple[NDArray[np.int64], ClusterForm]]:
    """The members that are ferromagnets as they stand, in groups that share a graph and a ghost.

    Each form's couplings have a first axis for the group's members.
    """
    graph = forms.graph
    if graph.n_edges == 0:
        return
    is_plain = forms.each(forms.couplings >= 0) & forms.each(forms.held < 0)
    gains = forms.fields - forms.fields.min(axis=2, keepdims=True)
    favours = np.broadcast_to(gains.any(axis=1), (forms.count, gains.shape[2]))
    colours = np.where(favours.any(axis=1), favours.argmax(axis=1), -1)
    is_plain = is_plain & (favours.sum(axis=1) <= 1)
    for colour in np.unique(colours[is_plain]).tolist():
        members = np.flatnonzero(is_plain & (colours == colour))
        couplings = np.broadcast_to(forms.couplings, (forms.count, forms.couplings.shape[1]))
        couplings, ghosted = couplings[members], graph
        if colour >= 0:
            pulls = np.broadcast_to(gains[..., colour], (forms.count, graph.n_nodes))[members]
            bonds = np.broadcast_to(couplings, (len(members), graph.n_edges))
            couplings, ghosted = np.hstack([bonds, pulls]), graph.derived(_ghosted)
        yield members, ClusterForm(ghosted, forms.q, couplings, graph.n_nodes, colour)


def _fold_clamps(form: PottsForm) -> tuple[PottsForm, float]:
    """A bond to a clamped site is a field on its other end."""
    graph, fields, constant = form.graph, form.fields, 0.0
    if not form.clamps and (form.couplings.all() or graph.n_edges == 0):
        return form, constant
    couplings = form.bond_couplings
    kept = couplings != 0
    if form.clamps:
        held = np.full(graph.n_nodes, -1)
        held[list(form.clamps)] = list(form.clamps.values())
        ends, is_held = held[graph.edges], held >= 0
        levelled, constant = form.levelled()
        fields = zero_fields(graph.n_nodes, form.q)
        if levelled.fields is not None:
            fields += levelled.fields
        constant += couplings[(ends[:, 0] == ends[:, 1]) & (ends[:, 0] >= 0)].sum()
        constant += fields[is_held, held[is_held]].sum() - len(form.clamps) * np.log(form.q)
        for side in range(2):
            bonds = ends[:, side] >= 0
            np.add.at(fields, (graph.edges[bonds, 1 - side], ends[bonds, side]), couplings[bonds])
        fields[is_held] = 0
        kept &= (ends < 0).all(axis=1)
    rest = Graph(graph.edges[kept], n_nodes=graph.n_nodes)
    return PottsForm(rest, form.q, compact(couplings[kept]), fields, {}), float(constant)


def _pulls(fields: Floats) -> tuple[int, Floats]:
    """The one colour that the fields single out, and how much each site favours it."""
    if fields.shape[1] == 2:
        pulls = fields[:, 0] - fields[:, 1]
        return (0, pulls) if (pulls > 0).any() else (1, -pulls)
    gains = fields - fields.min(axis=1, keepdims=True)
    favoured = np.flatnonzero(gains.any(axis=0))
    if len(favoured) > 1:
        raise Unsuited("it needs all fields, clamps and fixed boundaries to favour one colour")
    return int(favoured.sum()), gains.max(axis=1)


def _with_ghost(graph: Graph, couplings: Floats, pulls: Floats) -> tuple[Graph, Floats]:
    """One pull may stand for every site's."""
    if pulls.all():
        ghosted = graph.derived(_ghosted)
    else:
        ghosted, pulls = _ghosted(graph, np.flatnonzero(pulls)), pulls[pulls != 0]
    joined = np.empty(ghosted.n_edges)
    joined[: graph.n_edges], joined[graph.n_edges :] = couplings, pulls
    return ghosted, compact(joined)


def _ghosted(graph: Graph, sites: NDArray[np.int64] | None = None) -> Graph:
    """With a new node 0, and after the graph's bonds one from it to each of these sites."""
    sites = np.arange(graph.n_nodes) if sites is None else sites
    to_ghost = np.column_stack([np.zeros_like(sites), sites + 1])
    return Graph(np.concatenate([graph.edges + 1, to_ghost]), n_nodes=graph.n_nodes + 1)


def _gauge(graph: Graph, negative: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Nodes to flip so that no bond is negative. Node 0, which may be a ghost, is not one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Node 2 v is v as it is, and 2 v + 1 is v flipped. A bond joins the pairs that satisfy it.
    u, v = 2 * graph.edges[:, 0], 2 * graph.edges[:, 1] + negative
    pairs = (np.concatenate([u, u ^ 1]), np.concatenate([v, v ^ 1]))
    size = 2 * graph.n_nodes
    labels = connected_components(
        coo_array((np.ones(len(pairs[0]), bool), pairs), shape=(size, size)), directed=False
    )[1]
    earliest = np.unique(labels, return_index=True)[1][labels]
    if (earliest[::2] == earliest[1::2]).any():
        raise Unsuited(
            "it needs a ferromagnet whose fields and clamps all pull one way, or a model that "
            "flipping some sites turns into one; this one is frustrated"
        )
    return earliest[::2] % 2 == 1
