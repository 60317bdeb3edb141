"""What the Ising and Potts models share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpusw.arguments import finite_array, finite_number, one_of, to_host
from gpusw.errors import ArgumentError, ArgumentTypeError
from gpusw.graphs.graph import Graph
from gpusw.models.critical import critical_beta
from gpusw.models.forms import Floats, PottsForm, compact, per_bond, unrepeated
from gpusw.models.immutable import Immutable

if TYPE_CHECKING:
    from gpusw.models.family import Family

MAX_COLOURS = 1 << 15
#: Limits on beta times a term: on any, and on a coupling that is added to a site's field.
_MAX_LOG_WEIGHT, MAX_IN_FIELDS = 1e100, 10_000
_STATES_PER_PASS = 1 << 22

Item = TypeVar("Item", bound=np.generic)
Field = ArrayLike | Mapping[Any, ArrayLike]


class SpinModel(Immutable, ABC):
    """What `Ising` and `Potts` share. A model is immutable; see `replace` and `vary`.

    Attributes
    ----------
    graph, q, beta
        As given, with ``"critical"`` as a number.
    temperature
        1 / beta.
    by_temperature
        Whether the temperature was given, and not beta. Results then show it.
    field
        One value per node (Ising) or per node and colour (Potts).
    """

    _HOW_TO_VARY = "use replace (or with_beta), or make a new model"

    PARAMETERS = ("beta", "temperature", "coupling", "field", "clamp")

    q: int
    field: Floats
    #: The shape of the field at one site.
    site_shape: tuple[int, ...] = ()
    #: The value that stands for each colour. A fixed boundary holds colour 0.
    palette: NDArray[np.signedinteger]
    #: A bond adds this times J to -E when its ends agree, compared with when they differ.
    agreement_gain: float

    def __init__(self, graph: Graph, coupling: ArrayLike, clamp: Mapping[Any, int] | None) -> None:
        self.graph = graph
        self._set_coupling(coupling)
        self._set_clamp(clamp)

    @property
    def clamp(self) -> Mapping[Hashable, int]:
        """The value at which each clamped label is held."""
        labels, held = self.graph.labels, self._clamped_colours.items()
        return MappingProxyType({labels[node]: int(self.palette[colour]) for node, colour in held})

    @property
    def couplings(self) -> Floats:
        """J for each bond: ``coupling`` times the graph's weights."""
        return np.broadcast_to(self._couplings, self.graph.n_edges)

    @property
    def has_infinite_field(self) -> bool:
        return bool(self._field_clamps)

    def replace(self, **changes: Any) -> Self:
        """Another model on the same graph, whose tables it shares.

        Parameters
        ----------
        **changes
            Any of ``beta`` or ``temperature``, ``coupling``, ``field`` and ``clamp``, as for a new
            model. Each takes the whole place of the attribute of that name.

        Returns
        -------
        Ising or Potts
        """
        for name in changes:
            one_of("parameter", name, self.PARAMETERS)
        other = self._unsealed_copy()
        if "coupling" in changes:
            other._set_coupling(changes["coupling"])
        if "clamp" in changes:
            other._set_clamp(changes["clamp"])
        if "field" in changes:
            other._set_field(self._given_field(changes["field"]))
        if "beta" in changes or "temperature" in changes:
            other._set_beta(changes.get("beta"), changes.get("temperature"))
        other._finish()
        return other

    def with_beta(self, beta: float | str) -> Self:
        """``replace(beta=beta)``.

        Parameters
        ----------
        beta
            A number, or ``"critical"``.

        Returns
        -------
        Ising or Potts
        """
        return self.replace(beta=beta)

    def vary(self, **arrays: ArrayLike) -> "Family":
        """Many models on this graph, which `sample` and `scan` take at once.

        Parameters
        ----------
        **arrays
            The keywords of `replace`. The first axis of each array counts the members. ``field``
            has shape (members,) or (members, nodes), with a last axis of q for Potts. ``coupling``
            has shape (members,) or (members, bonds), and may hold zeros. ``clamp`` has shape
            (members, nodes), with NaN where a node is free. A lattice's shape may stand for nodes,
            and a pandas table's columns are matched to the nodes by label.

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
        terms = {"beta": f"beta {self.beta:.8g}"}
        if self.by_temperature:
            terms = {"beta": f"temperature {self.temperature:.8g}"}
        coupling, field = compact(self.coupling), unrepeated(self.field)
        if coupling.ndim or coupling != 1:
            terms["coupling"] = "a coupling for each bond" if coupling.ndim else f"J {coupling:g}"
        if field.any():
            is_one = (field == field.flat[0]).all()
            terms["field"] = f"field {field.flat[0]:g}" if is_one else "in a field"
        if self._clamped_colours:
            terms["clamp"] = f"{len(self._clamped_colours):,} clamped"
        omitted = {*omit, "beta"} if "temperature" in omit else omit
        shown = [text for name, text in terms.items() if name not in omitted]
        return ", ".join([f"{self._title} on {self.graph.description}", *shown])

    def energy(self, x: ArrayLike) -> Floats:
        """E, where the log weight is -beta E, of one state or a batch, flat or in lattice shape.

        Parameters
        ----------
        x
            States, whose last axes are the lattice's or count the nodes.

        Returns
        -------
        float or ndarray
        """
        states = np.asarray(to_host(x))
        flat = self.flatten(states).reshape(-1, self.graph.n_nodes)
        batch_shape = self.flatten(states).shape[:-1]
        form, offset = self.unit_form()
        energies = np.empty(len(flat))
        rows = max(1, _STATES_PER_PASS // (self.graph.n_nodes + self.graph.n_edges))
        for first in range(0, len(flat), rows):
            colours = self.colours(flat[first : first + rows], "x")
            energies[first : first + rows] = -offset - form.log_weight(colours)
        return energies.reshape(batch_shape)[()]

    def log_weight(self, x: ArrayLike) -> Floats:
        """-beta E for one state or a batch; -inf for a state that breaks a clamp.

        Parameters
        ----------
        x
            States, whose last axes are the lattice's or count the nodes.

        Returns
        -------
        float or ndarray
        """
        energies = self.energy(x)
        clamped = self.flatten(np.asarray(to_host(x)))[..., list(self._clamped_colours)]
        kept = (clamped == self.palette[list(self._clamped_colours.values())]).all(axis=-1)
        return np.where(kept, -self.beta * energies, -np.inf)[()]

    def flatten(self, states: NDArray[Item]) -> NDArray[Item]:
        """States with their sites along the last axis."""
        shape = self.graph.shape
        if states.shape[-len(shape) :] == shape:
            return states.reshape(*states.shape[: -len(shape)], self.graph.n_nodes)
        if states.shape[-1:] == (self.graph.n_nodes,):
            return states
        raise ArgumentError(f"states of shape {states.shape} do not end in the graph's {shape}")

    def colours(self, values: ArrayLike, name: str) -> NDArray[np.int16]:
        """The colour, from 0 to q - 1, that each value stands for."""
        given = np.asarray(values)
        if not (valid := np.isin(given, self.palette)).all():
            wrong = given[~valid].ravel()[:1].tolist()[0]
            raise ArgumentError(f"{name} holds {wrong!r}, but the values are {self._value_names}")
        return (given != 1 if self.palette[0] else given).astype(np.int16)

    def unit_form(self) -> tuple[PottsForm, float]:
        """As `form`, at beta = 1."""
        return self._form_at(1.0)

    def form(self) -> tuple[PottsForm, float]:
        """The model as a `PottsForm`, and the constant that its log weight lacks."""
        return self._form_at(self.beta)

    @abstractmethod
    def site_terms(self, field: Floats, coupling: Floats) -> Floats | None:
        """The terms of -E that involve one site, by site and colour; None if all are 0.

        They are those for this field and coupling, which may have a first axis of members. Any
        axis of these, or of the result, may have length 1 for all its places.
        """

    @abstractmethod
    def _constant_term(self) -> float:
        """The part of -E that neither the bonds' agreement nor `site_terms` holds."""

    @abstractmethod
    def _given_field(self, field: Field) -> Floats: ...

    @abstractmethod
    def _held_by(self, field: Floats) -> dict[int, int]:
        """The colour of each node that an infinite field holds."""

    @property
    @abstractmethod
    def _title(self) -> str: ...

    @property
    @abstractmethod
    def _value_names(self) -> str: ...

    def _form_at(self, beta: float) -> tuple[PottsForm, float]:
        fields = self.site_terms(self.field, self.coupling)
        if fields is not None:
            fields = np.broadcast_to(beta * unrepeated(fields), (self.graph.n_nodes, self.q))
        couplings = np.asarray(beta * (self.agreement_gain * self._couplings))
        form = PottsForm(self.graph, self.q, couplings, fields, dict(self._clamped_colours))
        return form, beta * self._constant_term()

    def _set_coupling(self, coupling: ArrayLike) -> None:
        self.coupling = per_bond("coupling", coupling, self.graph)
        self._couplings = compact(compact(self.graph.weights) * self.coupling)

    def _set_clamp(self, clamp: Mapping[Any, int] | None) -> None:
        if clamp is not None and not hasattr(clamp, "items"):
            raise ArgumentTypeError("clamp must be a mapping from labels to values")
        colour_of = {value: colour for colour, value in enumerate(self.palette[:2].tolist())}
        self._given_clamps: list[tuple[int, int]] = []
        for label, value in {} if clamp is None else clamp.items():
            colour = colour_of.get(value) if isinstance(value, int | float) else None
            if colour is None:
                colour = int(self.colours(value, f"the clamp on {label!r}"))
            self._given_clamps.append((self.graph.index(label), colour))

    def _set_field(self, field: Floats) -> None:
        shape = (self.graph.n_nodes, *self.site_shape)
        self._field_clamps: dict[int, int] = {}
        if not np.isfinite(field).all():
            self._field_clamps = self._held_by(np.broadcast_to(field, shape))
            field = np.where(np.isinf(field), 0, field)
        self.field = np.broadcast_to(field, shape)

    def _set_beta(self, beta: float | str | None, temperature: float | str | None) -> None:
        if (beta is None) == (temperature is None):
            raise ArgumentError("give either beta or temperature")
        self.by_temperature = beta is None
        name, given = ("temperature", temperature) if beta is None else ("beta", beta)
        if isinstance(given, str):
            one_of(name, given, ["critical"])
            gains = self.agreement_gain * compact(self.coupling)
            self.beta = critical_beta(self.graph, self.q, gains)
            self.temperature = 1 / self.beta
        elif beta is None:
            self.temperature = float(temperatures(finite_number(name, given, or_infinite=True)))
            self.beta = 1 / self.temperature
        else:
            self.beta = float(betas(finite_number(name, given)))
            self.temperature = 1 / self.beta if self.beta else math.inf

    def _finish(self) -> None:
        """Check the parameters against one another, and seal the model."""
        self._clamped_colours: dict[int, int] = dict(self._field_clamps)
        for node, colour in self._given_clamps:
            if self._clamped_colours.setdefault(node, colour) != colour:
                label = self.graph.labels[node]
                raise ArgumentError(f"node {label!r} is clamped to two different values")
        strongest = max(np.abs(self._couplings).max(), np.abs(unrepeated(self.field)).max(), 1.0)
        if max(self.beta, 1.0) * float(strongest) > _MAX_LOG_WEIGHT:
            raise ArgumentError(f"beta times a coupling or field must be below {_MAX_LOG_WEIGHT}")
        if self.beta * self._strongest_in_fields() > MAX_IN_FIELDS:
            raise ArgumentError(
                f"beta times a coupling must be at most {MAX_IN_FIELDS:,} with values 0 and 1, at "
                "a clamp or at a fixed boundary, or it would round the fields away; 100 already "
                "makes a rule certain"
            )
        self._seal()

    def _strongest_in_fields(self) -> float:
        """The largest |J| that is added to a site's field."""
        if self.graph.outside_bonds is not None or self.palette[1] == 0:
            return float(np.abs(self._couplings).max())
        if not self._clamped_colours:
            return 0
        at_clamps = np.isin(self.graph.edges, list(self._clamped_colours)).any(axis=1)
        return float(np.abs(self.couplings[at_clamps]).max(initial=0))

    def _boundary_couplings(self, coupling: Floats) -> Floats:
        """Each node's total J to the outside of a fixed boundary."""
        outside = self.graph.outside_bonds
        return np.zeros(1) if outside is None else outside * coupling

    def _field_by_label(self, field: Any, shape: tuple[int, ...]) -> Floats:
        values = np.zeros(shape)
        for label, value in field.items():
            entry = finite_array(f"the field on {label!r}", value, or_infinite=True)
            if entry.shape != shape[1:]:
                wanted = f"{self.q} numbers, one per colour" if shape[1:] else "one number"
                raise ArgumentError(f"the field on {label!r} must be {wanted}")
            values[self.graph.index(label)] = entry
        return values

    def __str__(self) -> str:
        return self.describe()


def betas(given: ArrayLike) -> Floats:
    values = np.asarray(given)
    if (values < 0).any():
        raise ArgumentError(
            f"beta must not be negative, but is {values.min()}; for an antiferromagnet use "
            "coupling=-1"
        )
    return values


def temperatures(given: ArrayLike) -> Floats:
    values = np.asarray(given)
    if (values < 1 / _MAX_LOG_WEIGHT).any():
        raise ArgumentError(f"temperature must be above 0, but is {values.min()}")
    return values
