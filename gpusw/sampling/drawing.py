"""Whole arrays of samples."""

import math
from collections.abc import Mapping

import numpy as np

from gpusw.arguments import require_memory, to_host
from gpusw.errors import TooLargeError
from gpusw.models import Family
from gpusw.sampling.families import FamilySampler
from gpusw.sampling.request import Request
from gpusw.sampling.sampler import Count, Sampler
from gpusw.targets.launch import Array, Target

#: The shape and the type of ``spins`` and of ``bonds``, for those that are kept.
Layout = Mapping[str, tuple[tuple[int, ...], np.dtype]]
AnySampler = Sampler | FamilySampler
_ADVICE = "use estimate, which keeps no states, or stream the samples to a .zarr store"


def sampler_for(request: Request, target: Target) -> AnySampler:
    kind = FamilySampler if isinstance(request.model, Family) else Sampler
    return kind(request, target)


def empty_arrays(target: Target, layout: Layout) -> dict[str, Array]:
    size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.values())
    if target.is_host:
        require_memory("keeping the samples", size, _ADVICE)
    try:
        return {name: target.xp.empty(*kind) for name, kind in layout.items()}
    except MemoryError:
        raise TooLargeError(f"the samples need {size / 1e9:,.1f} GB; {_ADVICE}") from None


def draw_arrays(
    sampler: AnySampler, start: int, n: int, report: Count, *, bonds: bool
) -> dict[str, np.ndarray]:
    """Flat ``spins`` and ``bonds``, for those that are kept, on the host."""
    problem, xp = sampler.problem, sampler.target.xp
    shape = (*sampler.members, n)
    arrays = {problem.states: xp.empty((*shape, problem.row_length), problem.row_dtype)}
    if bonds and not problem.wants_bonds:
        arrays["bonds"] = xp.empty((*shape, problem.graph.n_edges), np.int8)
    sampler.fill_arrays(arrays, start, report)
    return {name: to_host(array) for name, array in arrays.items()}
