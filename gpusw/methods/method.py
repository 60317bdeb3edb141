"""What the driver needs from a method."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gpusw.kernels.randomness import Chances
from gpusw.kernels.run import Rows, Run
from gpusw.models.forms import Floats
from gpusw.models.reductions import Problem
from gpusw.targets.launch import Launch, Target

#: The default `max_sweeps` gives one last attempt about this long, on up to this many sites.
_PATIENCE_NANOSECONDS, _PATIENCE_SITES = 6e9, 4096
_FEWEST_DEFAULT_SWEEPS, _MOST_DEFAULT_SWEEPS = 16, 1 << 22
#: The most lanes that a target has. They all run as long as the slowest.
MOST_LANES = 16


class Method(ABC):
    """A method, made ready for one model. Making it is cheap; tables are built on first use."""

    name: ClassVar[str]
    #: Samples in one unit of work, which share a start time.
    unit = 1
    #: Whether rows hold bonds. Otherwise they hold the values of `Problem.free`.
    writes_bonds = False
    #: Sites whose value is then swapped for the other one.
    flips: NDArray[np.bool_] | None = None
    #: About what a sweep of one unit costs a CPU core, and how many units are swept in one call.
    sweep_nanoseconds: float
    units_per_call = 1
    #: A start time to try before any has been learned.
    first_guess: int
    #: Whether a start that is earlier than needed costs time.
    learns_start = True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def launch(self, run: Run, rows: Rows, jobs: int) -> Launch: ...

    def attempt(self, target: Target, run: Run, rows: Rows, jobs: int) -> None:
        target.run(self.launch(run, rows, jobs))

    def cost(self, sweeps: int) -> float:
        """About how many nanoseconds one unit takes from this start time."""
        return self.sweep_nanoseconds * sweeps

    @property
    def likeness(self) -> Hashable | None:
        """Equal for models on one graph that coalesce alike, and so can share a start time."""
        return None

    @cached_property
    def default_max_sweeps(self) -> int:
        share = min(1, _PATIENCE_SITES / self.problem.graph.n_nodes)
        sweeps = _PATIENCE_NANOSECONDS / (self.sweep_nanoseconds * self.units_per_call * share)
        return int(min(max(sweeps, _FEWEST_DEFAULT_SWEEPS), _MOST_DEFAULT_SWEEPS))

    @cached_property
    def correction(self) -> "Correction":
        return Correction(self.problem, self.flips)


class Correction:
    """Between the values of a reduced model and the model's own: flip some sites, clamp others."""

    def __init__(self, problem: Problem, flips: NDArray[np.bool_] | None) -> None:
        clamps = problem.whole.clamps
        self.is_needed = flips is not None or bool(clamps)
        if self.is_needed:
            self.scale = np.ones(problem.graph.n_nodes, problem.dtype)
            self.shift = np.zeros_like(self.scale)
            if flips is not None:
                self.scale[flips], self.shift[flips] = -1, 2 * problem.base + problem.step
            self.scale[list(clamps)] = 0
            self.shift[list(clamps)] = [problem.base + problem.step * c for c in clamps.values()]

    def apply(self, xp: Any, spins: Any) -> None:
        if self.is_needed:
            spins *= xp.asarray(self.scale)
            spins += xp.asarray(self.shift)


def threshold_halves(probabilities: Floats) -> NDArray[np.int32]:
    """Probabilities times 2^64, as high and low halves along a new last axis."""
    whole = np.asarray(threshold_63(probabilities) << 1, "<i8")
    return whole.reshape(*whole.shape, 1).view("<i4")[..., ::-1]


def threshold_63(probabilities: Floats) -> NDArray[np.int64]:
    """Probabilities times 2^63; a certainty becomes the largest float below that."""
    return np.minimum(probabilities * 2.0**63, 2.0**63 - 1024).astype(np.int64)


def chances(*probabilities: Floats) -> Chances:
    """One or two probabilities for all elements, or for each."""
    halves = threshold_halves(np.array(probabilities))
    if halves.ndim == 2:
        return Chances(np.repeat(halves, MOST_LANES), MOST_LANES, 0)
    rows = np.zeros((len(probabilities), 2, halves.shape[1] + MOST_LANES), np.int32)
    rows[..., :-MOST_LANES] = halves.transpose(0, 2, 1)
    return Chances(rows, rows.shape[-1], -1)


def opening_probability(couplings: Floats) -> Floats:
    return -np.expm1(-np.abs(couplings))
