"""`Samples`, which `sample` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusw.analysis.batch import Batch
from gpusw.analysis.estimates import Estimate, Estimates
from gpusw.analysis.observables import OF_BONDS, Function, Wanted, resolve
from gpusw.analysis.tally import Tally
from gpusw.arguments import to_host
from gpusw.errors import ArgumentError
from gpusw.models import Ising, Model
from gpusw.targets.devices import target_for

_BOND_COLUMNS = {column for it in OF_BONDS.values() for column in it.columns}
_BATCH_BYTES = 1 << 26


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Exact, independent samples, and what is needed to draw them again.

    Attributes
    ----------
    spins
        Shape (n, *lattice shape) or (n, n_nodes); None for a `RandomCluster`.
    bonds
        Shape (n, n_edges), 1 where a bond of ``graph.edges`` is open; or None.
    start
        The number of the first sample.
    """

    model: Model
    spins: Any
    bonds: Any
    seed: int
    method: str
    device: str
    start: int = 0

    def __len__(self) -> int:
        return len(self._states)

    def estimate(self, name: str | Function) -> Estimate:
        """One observable: a name, or a function of a batch of samples."""
        return next(iter(self.estimates([name]).values()))

    def estimates(self, observables: Wanted = None) -> Estimates:
        """Several observables, as for `gpusw.estimate`; by default, the standard ones."""
        model, n = self.model, len(self)
        if n == 0:
            raise ArgumentError("there are no samples to estimate from")
        tally = Tally(model, resolve(model, observables), n)
        if self.bonds is None and _BOND_COLUMNS.intersection(tally.columns):
            raise ArgumentError("this observable needs bonds; sample with bonds=True")
        on_device = hasattr(self._states, "__cuda_array_interface__")
        target = target_for(self.device if on_device else "cpu")
        size = max(1, _BATCH_BYTES // tally.row_bytes // tally.chunk) * tally.chunk
        with target.active():
            for first in range(0, n, size):
                spins, bonds = (
                    None if states is None else _flat(target.xp, states[first : first + size])
                    for states in (self.spins, self.bonds)
                )
                batch = Batch(model, target, spins, None if bonds is None else bonds.view)
                tally.add(tally.measure(batch, first, min(size, n - first), on_device))
        return Estimates(tally.estimates(model), n, self.seed, self.method, self.device)

    def array(self, *, flat: bool = False, values: tuple[int, int] | None = None) -> Any:
        """The spins, or a `RandomCluster`'s bonds, ready for ``from_dlpack``.

        ``values``, ``(-1, 1)`` or ``(0, 1)``, recodes Ising spins; only that makes a copy.
        """
        states = self._states[...]
        if values is not None:
            if not isinstance(self.model, Ising) or tuple(values) not in ((-1, 1), (0, 1)):
                raise ArgumentError("values recodes Ising spins, as (-1, 1) or (0, 1)")
            if values[0] != self.model.values[0]:
                states = 2 * states - 1 if values[0] else (states + 1) >> 1
        return states.reshape(len(self), int(np.prod(states.shape[1:]))) if flat else states

    def to_pandas(self) -> Any:
        """One row for each sample; one column for each node's label, or each bond's two labels."""
        import pandas as pd

        graph = self.model.graph
        columns = pd.Index(graph.labels, tupleize_cols=False)
        if self.spins is None:
            columns = pd.MultiIndex.from_arrays([columns[ends] for ends in graph.edges.T])
        index = pd.RangeIndex(self.start, self.start + len(self), name="sample")
        return pd.DataFrame(to_host(self.array(flat=True)), index, columns)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(to_host(self.array()), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.array().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array().__dlpack_device__()

    def __repr__(self) -> str:
        how = f"method={self.method!r}, device={self.device!r}, seed={self.seed}"
        return f"Samples({len(self)} of {self.model}, {how})"

    @property
    def _states(self) -> Any:
        return self.bonds if self.spins is None else self.spins


def _flat(xp: Any, states: Any) -> Any:
    return xp.ascontiguousarray(states).reshape(len(states), states.size // len(states))
