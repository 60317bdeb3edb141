"""The Ising model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpusw.arguments import finite_array, one_of
from gpusw.errors import ArgumentError
from gpusw.graphs.convert import as_graph, is_bqm
from gpusw.graphs.graph import Graph
from gpusw.models.forms import Floats, sums_at_nodes, unrepeated
from gpusw.models.spin_model import Field, SpinModel


class Instance(NamedTuple):
    """A source that brings a whole Ising model but for beta, in gpusw's signs."""

    graph: Graph
    field: Floats
    values: tuple[int, int]


def _bqm_instance(bqm: Any) -> Instance:
    """A dimod model's biases are energies, so the signs flip."""
    labels = list(bqm.variables)
    if not labels:
        raise ArgumentError("the BinaryQuadraticModel has no variables")
    linear, (rows, columns, quadratic), _ = bqm.to_numpy_vectors(labels)
    couplings = -finite_array("the quadratic biases", quadratic)
    graph = Graph(np.column_stack([rows, columns]), weights=couplings, labels=labels)
    field = -finite_array("the linear biases", linear)
    return Instance(graph, field, (min(bqm.vartype.value), 1))


class Ising(SpinModel):
    """The Ising model, with log weight beta (sum of J x_u x_v over bonds + sum of h x_v).

    Parameters
    ----------
    graph
        A `Graph`, a NetworkX or cuGraph graph, or a square matrix. A dimod
        ``BinaryQuadraticModel`` also brings its linear terms and its values, and keeps its
        meaning: low energy is likely.
    beta
        The inverse temperature, or ``"critical"``.
    temperature
        In place of ``beta``.
    coupling
        A number or one per bond. J is this times the graph's weights; positive J favours
        agreement.
    field
        A number, one per node, or a mapping from labels (other nodes get 0). An infinite field
        holds its node: it appears in ``clamp``, and ``field`` is 0 there.
    values
        ``(-1, 1)``, which is the default, or ``(0, 1)``.
    clamp
        A mapping from labels to the values at which those nodes are held.
    diagonal
        What self loops mean: ``"ignore"`` or ``"field"``. It is needed where a weighted edge list
        has them, and with values 0 and 1 also for a matrix or an unweighted network.
    """

    q = 2

    def __init__(
        self,
        graph: object,
        beta: float | str | None = None,
        *,
        temperature: float | str | None = None,
        coupling: ArrayLike = 1,
        field: Field = 0,
        values: tuple[int, int] | None = None,
        clamp: Mapping[Any, int] | None = None,
        diagonal: str | None = None,
    ) -> None:
        own_field: Floats | float = 0.0
        allowed = [(-1, 1), (0, 1)]
        if is_bqm(graph):
            graph = _bqm_instance(graph)
        if isinstance(graph, Instance):
            graph, own_field, own_values = graph
            allowed = [own_values]
        if values is None:
            values = allowed[0]
        if np.shape(values) != (2,) or tuple(values) not in allowed:
            reason = ", as the BinaryQuadraticModel's vartype says" if len(allowed) == 1 else ""
            raise ArgumentError(
                f"values must be {' or '.join(map(str, allowed))}{reason}, not {values!r}"
            )
        self.values = (int(values[0]), 1)
        self.palette = np.array(self.values[::-1], np.int8)
        self.agreement_gain = 2.0 if self.values[0] else 0.5
        super().__init__(as_graph(graph), coupling, clamp)
        self._set_field(self._given_field(field) + own_field + self._loop_field(diagonal))
        self._set_beta(beta, temperature)
        self._finish()

    def site_terms(self, field: Floats, coupling: Floats) -> Floats | None:
        field = unrepeated(field) + self._boundary_couplings(coupling)
        if self.values[0] == 0:  # x y = ([x = y] + x + y - 1) / 2
            field = field + sums_at_nodes(self.graph, self.graph.weights * coupling / 2)
        return field[..., None] * self.palette if field.any() else None

    def _constant_term(self) -> float:
        total = float(self._couplings.sum() * (1 if self._couplings.ndim else self.graph.n_edges))
        return -total if self.values[0] else -total / 2  # for ±1, x y = 2 [x = y] - 1

    def __repr__(self) -> str:
        return f"Ising({self.graph}, beta={self.beta:.8g})"

    @property
    def _title(self) -> str:
        return "Ising model" if self.values[0] else "Ising model with values 0 and 1"

    @property
    def _value_names(self) -> str:
        return f"{self.values[0]} and 1"

    def _given_field(self, field: Field) -> Floats:
        n_nodes = self.graph.n_nodes
        if hasattr(field, "items"):
            return self._field_by_label(field, (n_nodes,))
        values = finite_array("field", field, or_infinite=True)
        if values.shape not in ((), (n_nodes,), self.graph.shape):
            given = f"{values.size} values" if values.ndim == 1 else f"shape {values.shape}"
            raise ArgumentError(f"field has {given}, but there are {n_nodes} nodes")
        return values.ravel() if values.ndim else values

    def _held_by(self, field: Floats) -> dict[int, int]:
        return {node: int(field[node] < 0) for node in np.flatnonzero(np.isinf(field)).tolist()}

    def _loop_field(self, diagonal: str | None) -> Floats | float:
        loops, reading = self.graph.self_loops, self.graph.reading
        if diagonal is not None:
            one_of("diagonal", diagonal, ["ignore", "field"])
        if loops is None or diagonal == "ignore":
            return 0.0
        if diagonal is None:
            is_weighted_list = reading is not None and reading.weights_from is not None
            if self.values[0] == -1 and not is_weighted_list:
                return 0.0  # x x is always 1
            node = int(np.flatnonzero(loops)[0])
            raise ArgumentError(
                f"node {self.graph.labels[node]!r} has {loops[node]:g} on the diagonal (a self "
                'loop), which may be a field; say diagonal="ignore" or diagonal="field"'
                + ". If the numbers are energies, as in an 'i j J' instance, use read_model"
                * is_weighted_list
            )
        if self.coupling.ndim:
            raise ArgumentError('diagonal="field" needs one coupling for all bonds')
        return loops * self.coupling
