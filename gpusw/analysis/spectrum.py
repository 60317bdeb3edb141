"""Histograms of energy, with the moments of the magnetisation in each bin."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusw.analysis.gauges import spin_gauge
from gpusw.models.forms import Floats

#: Independent groups of samples, for the jackknife.
GROUPS = 64
COLUMNS = ("count", "e", "e2", "abs_m", "m", "m2", "m4")
#: Bins are this many binary places finer than a typical term of the energy.
_BIN_BITS = 6
_ROWS_BEFORE_MERGING = 1 << 14


class Spectrum:
    """Row k is for energy bin ``keys[k] // GROUPS`` and group ``keys[k] % GROUPS``."""

    def __init__(self, keys: Any = None, sums: Floats | None = None) -> None:
        self._parts: list[tuple[Any, Floats]] = [] if sums is None else [(keys, sums)]
        self._unmerged = 0

    @classmethod
    def of(cls, model: Any, scalars: Mapping[str, Floats], groups: Any) -> "Spectrum":
        energies = scalars["e"] * model.graph.n_nodes
        bins = np.rint(np.ldexp(energies, _BIN_BITS - spin_gauge(model).typical_exponent))
        ones = np.ones(len(energies))
        sums = np.array([scalars.get(name, ones) for name in COLUMNS])
        return cls(bins.astype(np.int64) * GROUPS + groups, sums)

    def add(self, other: "Spectrum") -> None:
        self._parts += other._parts
        self._unmerged += sum(len(keys) for keys, _ in other._parts)
        if self._unmerged > max(_ROWS_BEFORE_MERGING, 2 * len(self._parts[0][0])):
            self.merged()

    def merged(self) -> tuple[Any, Floats]:
        """The distinct keys, and for each of `COLUMNS` the sums at them."""
        keys, row = np.unique(
            np.concatenate([keys for keys, _ in self._parts]), return_inverse=True
        )
        sums = np.concatenate([sums for _, sums in self._parts], axis=1)
        self._parts = [(keys, np.array([np.bincount(row, column) for column in sums]))]
        self._unmerged = 0
        return self._parts[0]
