"""The Potts model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpusw.arguments import finite_array, whole_number
from gpusw.errors import ArgumentError
from gpusw.graphs.convert import as_graph
from gpusw.models.forms import Floats, unrepeated, zero_fields
from gpusw.models.spin_model import MAX_COLOURS, Field, SpinModel


class Potts(SpinModel):
    """The Potts model, with log weight beta (sum of J [x_u = x_v] over bonds + sum of h_v(x_v)).

    Parameters
    ----------
    graph, beta, temperature, coupling, clamp
        As for `Ising`.
    q
        The number of colours, which run from 0 to q - 1.
    field
        Shape (q,), shape (n_nodes, q), or a mapping from labels to q numbers. A node is held at a
        colour whose field is +inf, or at the only one whose field is not -inf.
    """

    agreement_gain = 1.0

    def __init__(
        self,
        graph: object,
        q: int,
        beta: float | str | None = None,
        *,
        temperature: float | str | None = None,
        coupling: ArrayLike = 1,
        field: Field = 0,
        clamp: Mapping[Any, int] | None = None,
    ) -> None:
        self.q = whole_number("q", q, 2, MAX_COLOURS)
        self.palette = np.arange(self.q).astype(np.int8 if self.q <= 128 else np.int16)
        super().__init__(as_graph(graph), coupling, clamp)
        self.site_shape = (self.q,)
        self._set_field(self._given_field(field))
        self._set_beta(beta, temperature)
        self._finish()

    def site_terms(self, field: Floats, coupling: Floats) -> Floats | None:
        field, boundary = unrepeated(field), self._boundary_couplings(coupling)
        if self.graph.outside_bonds is None:
            return field if field.any() else None
        fields = zero_fields(*np.broadcast_shapes((*boundary.shape, self.q), field.shape))
        # With its peak at 0, a large field cannot round the boundary's part away.
        np.subtract(field, field.max(axis=-1, keepdims=True), out=fields)
        fields[..., 0] += boundary
        return fields

    def _constant_term(self) -> float:
        if self.graph.outside_bonds is None:
            return 0.0
        return float(np.broadcast_to(unrepeated(self.field).max(axis=1), len(self.field)).sum())

    def __repr__(self) -> str:
        return f"Potts({self.graph}, q={self.q}, beta={self.beta:.8g})"

    @property
    def _title(self) -> str:
        return f"Potts model with {self.q:,} colours"

    @property
    def _value_names(self) -> str:
        return f"0 to {self.q - 1}"

    def _given_field(self, field: Field) -> Floats:
        full = (self.graph.n_nodes, self.q)
        if isinstance(field, Mapping):
            return self._field_by_label(field, full)
        if hasattr(field, "iterrows"):
            return self._field_by_label(dict(field.iterrows()), full)
        values = finite_array("field", field, or_infinite=True)
        if values.shape in (full, (*self.graph.shape, self.q)):
            return values.reshape(full)
        if values.shape == (self.q,) or (values.ndim == 0 and values == 0):
            return values
        raise ArgumentError(
            f"a Potts field has one value per colour: shape ({self.q},) or {full}, "
            f"not {values.shape}"
        )

    def _held_by(self, field: Floats) -> dict[int, int]:
        held = {}
        for node in np.flatnonzero(np.isinf(field).any(axis=1)).tolist():
            row = field[node]
            left = np.flatnonzero(row == np.inf if row.max() == np.inf else row > -np.inf)
            if len(left) != 1:
                raise ArgumentError(
                    f"the infinite field on {self.graph.labels[node]!r} leaves {len(left)} "
                    "colours, not one; to rule out a colour, -1000 will do"
                )
            held[node] = int(left[0])
        return held
