"""Families: many models on one graph."""

import copy
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpusw.arguments import finite_array, one_of, to_host
from gpusw.errors import ArgumentError, ArgumentTypeError, Error
from gpusw.graphs.graph import Graph
from gpusw.models.forms import Floats, MemberForms, compact, unrepeated
from gpusw.models.random_cluster import RandomCluster, couplings_of
from gpusw.models.spin_model import MAX_IN_FIELDS, SpinModel, betas, temperatures

if TYPE_CHECKING:
    import pandas as pd


class Family:
    """Many models on one graph, as ``model.vary(...)`` makes them.

    ``len(family)`` counts the members, and ``family[k]`` is one of them. A slice is a family whose
    members keep their numbers, and so their samples.

    Attributes
    ----------
    base
        The model that was varied.
    first
        The number of the first member, which is 0 but for a slice.
    """

    def __init__(
        self, base: SpinModel | RandomCluster, arrays: Mapping[str, ArrayLike], first: int = 0
    ) -> None:
        if not arrays:
            raise ArgumentError(f"vary needs an array of {', '.join(base.PARAMETERS)}")
        if "beta" in arrays and "temperature" in arrays:
            raise ArgumentError("give either beta or temperature")
        self.base, self.first = base, first
        couplings = _checked(base, "coupling", arrays["coupling"]) if "coupling" in arrays else None
        self._varied = {
            name: _checked(base, name, _without_words(base, name, given, couplings))
            for name, given in arrays.items()
        }
        counts = {name: len(array) for name, array in self._varied.items()}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
            raise ArgumentError(f"the arrays must have one row for each member, but {listed}")
        if not len(self):
            raise ArgumentError("a family needs at least one member")
        for place in np.flatnonzero(~self.are_ordinary()).tolist():
            try:
                self[place]
            except Error as error:
                raise type(error)(f"member {place}: {error}") from None

    @property
    def varied(self) -> Mapping[str, Floats]:
        """The arrays that were given, by name, with the members along the first axis."""
        return MappingProxyType(self._varied)

    @property
    def graph(self) -> Graph:
        """The graph that all members share."""
        return self.base.graph

    def __len__(self) -> int:
        return len(next(iter(self._varied.values())))

    def __iter__(self) -> Iterator[SpinModel | RandomCluster]:
        return (self[place] for place in range(len(self)))

    @overload
    def __getitem__(self, place: int) -> SpinModel | RandomCluster: ...
    @overload
    def __getitem__(self, place: slice) -> "Family": ...
    def __getitem__(self, place: int | slice) -> "SpinModel | RandomCluster | Family":
        if isinstance(place, slice):
            places = range(len(self))[place]
            if places.step != 1 or not places:
                raise ArgumentError("a slice of a family takes one or more consecutive members")
            part = copy.copy(self)
            part.first = self.first + places.start
            part._varied = {name: array[place] for name, array in self._varied.items()}
            return part
        if not isinstance(place, int | np.integer):
            raise ArgumentTypeError("take one member by its number, or a slice such as family[:10]")
        changes: dict[str, Any] = {name: array[place] for name, array in self._varied.items()}
        if "clamp" in changes:
            nodes = np.flatnonzero(~np.isnan(changes["clamp"]))
            labels = (self.graph.labels[node] for node in nodes.tolist())
            changes["clamp"] = dict(zip(labels, changes["clamp"][nodes].tolist(), strict=True))
        return self.base.replace(**changes)

    def are_ordinary(self) -> NDArray[np.bool_]:
        """Which members have no term so large that it needs the care that a single model gets."""
        base = self.base
        if isinstance(base, RandomCluster):
            return np.full(len(self), self.graph.outside_bonds is None)
        heaviest = np.abs(compact(self.graph.weights)).max()
        couplings = heaviest * _largest(self._by_member("coupling"))
        strongest = np.maximum(np.maximum(couplings, _largest(self._by_member("field"))), 1)
        are_ordinary = np.maximum(self._betas(), 1) * strongest <= MAX_IN_FIELDS
        # A base's infinite field holds its nodes unless it is the field that varies.
        return np.broadcast_to(are_ordinary & (not base.has_infinite_field), len(self))

    def forms(self, members: NDArray[np.int64]) -> MemberForms:
        """Of these places in the family, which must be ordinary ones."""
        part = copy.copy(self)
        part._varied = {name: array[members] for name, array in self._varied.items()}
        return part._forms()

    def __str__(self) -> str:
        names = " and ".join(self._varied)
        return f"{self.base.describe(omit=self._varied)}: {len(self):,} members, by {names}"

    def __repr__(self) -> str:
        return f"Family({len(self)} of {self.base!r}, varied={list(self._varied)})"

    def _forms(self) -> MemberForms:
        base, graph, count = self.base, self.graph, len(self)
        weights = compact(graph.weights)
        no_fields, held = np.zeros((1, 1, 1)), np.full((1, 1), -1, np.int16)
        if isinstance(base, RandomCluster):
            couplings = couplings_of(self._by_member("p"), weights)
            return MemberForms(graph, base.q, count, couplings, no_fields, held)
        beta, coupling = self._betas()[:, None], self._by_member("coupling")
        couplings = beta * (base.agreement_gain * (weights * coupling))
        terms = base.site_terms(self._by_member("field"), coupling)
        fields = no_fields if terms is None else beta[..., None] * terms
        if "clamp" in self._varied:
            is_held = ~np.isnan(values := self._varied["clamp"])
            held = np.full(values.shape, -1, np.int16)
            held[is_held] = base.colours(values[is_held], "clamp")
        elif base.clamp:
            held = base.unit_form()[0].as_members().held
        return MemberForms(graph, base.q, count, couplings, fields, held)

    def _betas(self) -> Floats:
        if "temperature" in self._varied:
            return 1 / self._varied["temperature"]
        return self._by_member("beta")[:, 0]

    def _by_member(self, name: str) -> Floats:
        """A parameter by member, then by node or bond; an axis of length 1 stands for all."""
        own = np.asarray(getattr(self.base, name))
        values = self._varied[name] if name in self._varied else unrepeated(own)[None]
        is_for_all = values.ndim <= max(own.ndim, 1)
        return values[:, None] if is_for_all else values


def _largest(values: Floats) -> Floats:
    return np.abs(values).max(axis=tuple(range(1, values.ndim)), initial=0)


def _checked(base: SpinModel | RandomCluster, name: str, given: Any) -> Floats:
    """A read-only array of the right shape, with the sites of a lattice along one axis."""
    one_of("parameter", name, base.PARAMETERS)
    graph = base.graph
    shapes: list[tuple[int, ...]] = [()]
    if name in ("field", "clamp") and hasattr(given, "columns"):
        given = _by_label(base, name, given)
    values = _clamps(given) if name == "clamp" else _numbers(name, given)
    if name in ("coupling", "p") and graph.outside_bonds is None:
        shapes.append((graph.n_edges,))
    if isinstance(base, SpinModel) and name in ("field", "clamp"):
        site = base.site_shape if name == "field" else ()
        shapes = [site] * (name == "field") + [(graph.n_nodes, *site)]
        if values.shape[1:] == (*graph.shape, *site):
            values = values.reshape(len(values), *shapes[-1])
    if not values.ndim or values.shape[1:] not in shapes:
        wanted = " or ".join(str(("members", *shape)).replace("'", "") for shape in shapes)
        raise ArgumentError(f"{name} must have shape {wanted}, not {values.shape}")
    if name == "p" and (wrong := (values < 0) | (values > 1)).any():
        raise ArgumentError(f"p must be from 0 to 1, not {values[wrong][0]}")
    if isinstance(base, SpinModel) and name == "clamp":
        base.colours(values[~np.isnan(values)], "clamp")
    values.flags.writeable = False
    return betas(values) if name == "beta" else values


def _without_words(
    base: SpinModel | RandomCluster, name: str, given: ArrayLike, couplings: Floats | None
) -> ArrayLike:
    """With each ``"critical"`` as the number that it means for its own member."""
    if name not in ("beta", "temperature", "p") or not isinstance(given, list | tuple):
        return given
    numbers = list(given)
    for place, value in enumerate(given):
        if isinstance(value, str):
            own = {} if couplings is None else {"coupling": couplings[place % len(couplings)]}
            numbers[place] = getattr(base.replace(**{name: value}, **own), name)
    return numbers


def _numbers(name: str, given: ArrayLike) -> Floats:
    values = finite_array(name, given, or_infinite=name in ("temperature", "field"))
    return temperatures(values) if name == "temperature" else values


def _clamps(given: ArrayLike) -> Floats:
    try:
        return np.ma.filled(np.ma.array(to_host(given), np.float64, copy=True), np.nan)
    except (TypeError, ValueError):
        raise ArgumentTypeError("clamp must be numbers, with NaN where a node is free") from None


def _by_label(base: SpinModel | RandomCluster, name: str, table: "pd.DataFrame") -> Floats:
    """A table's columns, in the order of the nodes. Nodes without one are free, or in no field."""
    nodes = [base.graph.index(label) for label in table.columns]
    if len(set(nodes)) < len(nodes):
        raise ArgumentError(f"{name} has two columns for one node")
    values = np.full((len(table), base.graph.n_nodes), np.nan if name == "clamp" else 0.0)
    try:
        values[:, nodes] = table.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{name} must be a table of numbers") from None
    return values
