"""A kernel launch, described without reference to a device."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpusw.errors import DeviceError
from gpusw.targets.demand import Demand

#: A NumPy array, or a CuPy one.
Array = NDArray[Any]
#: From both directions of every bond and the number of nodes, to any label for each node.
Labeller = Callable[[Array, Array, int], Array]
Task = TypeVar("Task")
Result = TypeVar("Result")

_ALIGNMENT = 64
_ALWAYS_ACTIVE = nullcontext()
_JOBS_PER_COLUMN = 32
_NANOSECONDS_PER_TICKET = 5_000


class Space(NamedTuple):
    """An argument that stands for uninitialised memory of each team's own."""

    dtype: type | np.dtype
    items: int
    per: Literal["team", "thread", "lane", "column"] = "team"

    def size(self, width: int, lanes: int, columns: int) -> int:
        copies = {"team": 1, "thread": width, "lane": lanes, "column": columns}[self.per]
        size = np.dtype(self.dtype).itemsize * self.items * copies
        return -(-size // _ALIGNMENT) * _ALIGNMENT


class Kernel(NamedTuple):
    """A function ``(team, job, *groups)``, and what is fixed when it is compiled."""

    function: Callable[..., None]
    constants: tuple[tuple[str, int], ...] = ()
    #: One call does `LANES` jobs, one in each lane.
    job_per_lane: bool = False
    #: If not 0, one call does a job in each bit of `COLUMNS` 32-bit values. That is `LANES` for a
    #: team of one, and at most this many for a wider team.
    columns: int = 0

    def columns_for(self, width: int, lanes: int) -> int:
        return lanes if width == 1 else math.gcd(width, self.columns)

    def jobs_per_call(self, width: int, lanes: int) -> int:
        if self.columns:
            return _JOBS_PER_COLUMN * self.columns_for(width, lanes)
        return lanes if self.job_per_lane else 1


@dataclass(frozen=True)
class Launch:
    """``jobs`` calls of a kernel.

    Each group is a named tuple of integers, floats, contiguous arrays and `Space` items. Arrays
    that the kernel writes are the target's own. NumPy arrays that it reads must never change.
    """

    kernel: Kernel
    groups: tuple[Any, ...]
    jobs: int
    #: How many threads one job can keep busy.
    parallelism: int
    #: About how long one job takes one CPU core.
    nanoseconds: float
    #: Arrays whose contents may differ between devices, such as lists that a team appends to.
    scratch: tuple[Array, ...] = ()

    def demand(self, jobs: int) -> Demand:
        """The size of this many such jobs. Those that share a word's bits count as one."""
        together = max(1, _JOBS_PER_COLUMN * self.kernel.columns)
        calls = -(-jobs // together)
        return Demand(calls * together * self.nanoseconds, calls, self.parallelism)

    def values(self) -> list[Any]:
        return [*itertools.chain(*self.groups)]

    def jobs_per_ticket(self, lanes: int) -> int:
        """For a team of one."""
        jobs = max(1, int(_NANOSECONDS_PER_TICKET / max(self.nanoseconds, 1)))
        step = self.kernel.jobs_per_call(1, lanes)
        return -(-jobs // step) * step


class Target(ABC):
    """A device."""

    #: ``"cpu"`` or ``"cuda:N"``.
    name: str
    #: NumPy or CuPy.
    xp: ModuleType
    #: Whether its arrays are in the host's memory.
    is_host: bool
    #: About how many CPU cores it is worth. This only sizes batches.
    cores: int

    @abstractmethod
    def run(self, launch: Launch) -> None:
        """Do every job, and wait for them."""

    @abstractmethod
    def jobs_at_once(self, launch: Launch) -> int:
        """The fewest jobs that are worth a launch."""

    @abstractmethod
    def batch_bytes(self) -> int:
        """How much memory one batch of samples may take."""

    def peek(self, array: Array) -> Array:
        """A host copy of an array that a running kernel may be writing."""
        return array.copy()

    def active(self) -> AbstractContextManager[Any]:
        """The context in which `xp` works on this device."""
        return _ALWAYS_ACTIVE

    def side_by_side(
        self, run: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """``map``, for tasks that are each too small to fill a GPU."""
        return map(run, tasks)

    def cugraph_labeller(self) -> Labeller:
        raise DeviceError("components cugraph needs a CUDA device")
