"""The table that a scan returns, and the curves that it can give."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusw.analysis.observables import resolve
from gpusw.analysis.reweighting import Histograms, Point, jackknife_error, overlapping_runs
from gpusw.analysis.spectrum import Spectrum
from gpusw.arguments import finite_array
from gpusw.errors import ArgumentError
from gpusw.models import SpinModel
from gpusw.models.forms import Floats

_CURVE_POINTS = 201
_MAX_BRIDGE_POINTS = 10_000


@dataclass(eq=False)
class Series:
    """One model's points."""

    label: str
    model: SpinModel
    #: Sample a further beta; and ln Z where it is known exactly, or else None.
    sample_at: Callable[[float], Spectrum]
    exact_log_z: Callable[[float], float | None]
    points: list[Point] = field(default_factory=list)

    @cached_property
    def runs(self) -> list[Histograms]:
        return overlapping_runs(self.model, self.points)

    def grid(self) -> Floats:
        betas = [beta for beta, _ in self.points]
        return np.unique(np.linspace(min(betas), max(betas), _CURVE_POINTS))

    def curves(self, betas: Floats) -> dict[str, Floats]:
        """Each observable and its error, from the nearest run; NaN where there is no support."""
        gaps = [np.abs(betas[:, None] - run.betas).min(axis=1) for run in self.runs]
        names = list(resolve(self.model, None))
        columns = {
            name + end: np.full(len(betas), np.nan) for name in names for end in ("", "_error")
        }
        for place, run in enumerate(self.runs):
            mine = (np.argmin(gaps, axis=0) == place) & run.supports(betas)
            if mine.any():
                replicas = run.replicas(betas[mine])
                for name in names:
                    columns[name][mine] = replicas[name][0]
                    columns[f"{name}_error"][mine] = jackknife_error(replicas[name])
        return columns

    def log_z(self) -> tuple[Floats, Floats]:
        betas = np.array([beta for beta, _ in self.points])
        if self.exact_log_z(betas[0]) is not None:
            return np.array([self.exact_log_z(beta) for beta in betas]), np.zeros(len(betas))
        runs = overlapping_runs(self.model, self._bridged())
        if len(runs) > 1:
            raise ArgumentError(
                f"on {self.label}, the samples at beta {runs[0].betas[-1]:g} and "
                f"{runs[1].betas[0]:g} have too little in common for ln Z; draw more"
            )
        free_sites = self.model.graph.n_nodes - len(self.model.clamp)
        replicas = runs[0].replicas(betas)["log_z"] + free_sites * math.log(self.model.q)
        return replicas[0], np.where(betas == 0, 0, jackknife_error(replicas))

    def _bridged(self) -> list[Point]:
        """The points, and more from beta 0 on, about one spread of the energy apart."""
        waiting = sorted(self.points, key=lambda point: point[0])
        ladder = [waiting.pop(0) if waiting[0][0] == 0 else (0.0, self.sample_at(0.0))]
        while waiting and len(ladder) < _MAX_BRIDGE_POINTS:
            beta, spectrum = ladder[-1]
            count, e, e2 = spectrum.merged()[1][:3].sum(axis=1)
            spread = self.model.graph.n_nodes * math.sqrt(max(e2 / count - (e / count) ** 2, 0))
            if (waiting[0][0] - beta) * spread < 1.5:
                ladder.append(waiting.pop(0))
            else:
                ladder.append((beta + 1 / spread, self.sample_at(beta + 1 / spread)))
        return ladder + waiting


class ScanTable(pd.DataFrame):
    """A ``DataFrame`` with one row for each model and temperature.

    Its methods use the samples' histograms, which tables derived from it do not keep.
    """

    _metadata = ["series"]  # noqa: RUF012
    series: list[Series]

    def reweight(self, beta: ArrayLike | None = None) -> pd.DataFrame:
        """The standard observables at other temperatures.

        By default, a fine grid of all those with support. Asking for one without is an error.
        """
        tables = []
        for series in self._spin_series():
            betas = series.grid() if beta is None else finite_array("beta", beta).ravel()
            if (betas < 0).any():
                raise ArgumentError(f"beta must not be negative, but is {betas.min():g}")
            table = _table(series, betas, series.curves(betas))
            lacking = table["energy"].isna()
            if beta is not None and lacking.any():
                raise ArgumentError(
                    f"the samples on {series.label} give no support at beta {betas[lacking][0]:g}; "
                    "scan nearer to it, or draw more"
                )
            tables.append(table[~lacking])
        return pd.concat(tables, ignore_index=True)

    def binder_crossings(self) -> pd.DataFrame:
        """Where each size's Binder cumulant rises through the next smaller one's, if it does."""
        by_size = sorted(self._spin_series(), key=lambda series: series.model.graph.n_nodes)
        if len(by_size) < 2:
            raise ArgumentError("Binder crossings need a scan of at least two sizes")
        rows = [_crossing(*pair) for pair in itertools.pairwise(by_size)]
        columns = ["smaller", "larger", "beta", "beta_error", "binder"]
        return pd.DataFrame([row for row in rows if row], columns=columns)

    def log_z(self) -> pd.DataFrame:
        """ln Z at each point: exact if the graph is small, and otherwise tied to beta 0.

        That samples further temperatures wherever the scan's are too far apart.
        """
        tables = []
        for series in self._spin_series():
            values, errors = series.log_z()
            betas = np.array([beta for beta, _ in series.points])
            tables.append(_table(series, betas, {"log_z": values, "log_z_error": errors}))
        return pd.concat(tables, ignore_index=True)

    def _spin_series(self) -> list[Series]:
        if not self.series:
            raise ArgumentError("reweighting needs an Ising or Potts model")
        return self.series


def _table(series: Series, betas: Floats, columns: dict[str, Floats]) -> pd.DataFrame:
    sites = series.model.graph.n_nodes
    return pd.DataFrame({"graph": series.label, "sites": sites, "beta": betas, **columns})


def _crossing(smaller: Series, larger: Series) -> list[Any]:
    betas = larger.grid()
    small, large = smaller.curves(betas), larger.curves(betas)
    gaps = large["binder"] - small["binder"]
    errors = np.hypot(large["binder_error"], small["binder_error"])
    # Far from the transition the curves coincide, and noise crosses them often. The crossing
    # that counts has the most evidence of lying below before it, and above after it.
    evidence = np.nan_to_num(gaps / errors)
    k = int(np.argmin(np.cumsum(evidence)))
    if k + 1 == len(betas) or not gaps[k] <= 0 < gaps[k + 1]:
        return []
    if evidence[: k + 1].min() > -2 or evidence[k + 1 :].max() < 2:
        return []
    slope = (gaps[k + 1] - gaps[k]) / (betas[k + 1] - betas[k])
    beta = betas[k] - gaps[k] / slope
    binder = np.interp(beta, betas[k : k + 2], large["binder"][k : k + 2])
    return [smaller.label, larger.label, beta, errors[k] / slope, binder]
