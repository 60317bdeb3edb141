"""The one map over ranges of sample numbers, here or on a Dask cluster.

A sample depends on its number alone, so a run may be cut wherever memory or the clock suggests.
"""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from gpusw.errors import TooLargeError
from gpusw.runs import cluster
from gpusw.runs.pace import Pace
from gpusw.sampling.drawing import sampler_for
from gpusw.sampling.request import Origin, Request
from gpusw.sampling.sampler import Count
from gpusw.targets.launch import Target

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
#: Of a sampler, a first sample number, a number of samples, and a function to tell of progress.
Work = Callable[[Any, int, int, Count], T]
#: What a range may take on a cluster, and how far one may outgrow a batch to fill its vectors.
_SHARD_BYTES, _MOST_BATCHES = 1 << 27, 4


class Cuts(NamedTuple):
    """How a run may be cut."""

    #: The memory that the work takes for each sample number.
    row_bytes: int
    #: Ranges end at multiples of this power of two, counted from that sample number.
    step: int = 1
    counted_from: int = 0
    #: Whether results should come steadily, and not in as few ranges as fit.
    is_steady: bool = False
    #: The work for each sample, as a multiple of drawing it.
    effort: float = 1


class Finished(NamedTuple, Generic[T]):
    first: int
    n: int
    result: T
    origin: Origin


def map_ranges(
    request: Request,
    work: Work[T],
    numbers: range,
    cuts: Cuts,
    client: "Client | None" = None,
    reached: Count = lambda number: None,
    target: Target | None = None,
) -> Iterator[Finished[T]]:
    """Do the work on consecutive ranges that make up ``numbers``, and give the results in order.

    ``reached`` gets the sample number below which all are done. Without a client the work runs on
    ``target``, by default the one that the request chooses.
    """
    if client is None:
        target = target or request.target(numbers, cuts.effort)
        yield from _here(request, target, work, numbers, cuts, reached)
        return
    pace = Pace(cuts.step, _SHARD_BYTES // max(cuts.row_bytes, 1))
    # Each thread of a worker takes a shard of its own.
    request = replace(request, threads=request.threads or 1)
    shard = functools.partial(_whole_shard, work, cuts._replace(is_steady=False))
    pace.begin(request, numbers, cores=1, workers=cluster.threads(client))
    for results in cluster.map_shards(client, shard, request, pace, numbers, cuts.counted_from):
        for finished in results:
            yield finished
            reached(finished.first + finished.n)


def _here(
    request: Request, target: Target, work: Work[T], numbers: range, cuts: Cuts, reached: Count
) -> Iterator[Finished[T]]:
    sampler = sampler_for(request, target)
    most = 2 * len(numbers)
    if cuts.row_bytes:
        with target.active():
            most = target.batch_bytes() // cuts.row_bytes
    pace = Pace(cuts.step, most)
    if target.is_host and (cuts.is_steady or most < len(numbers)):
        pace.fill_vectors(request, numbers, target.cores, _MOST_BATCHES * most)
    if cuts.is_steady:
        pace.begin(request, numbers, target.cores)
    while numbers:
        first, n = numbers.start, pace.next_length(numbers, cuts.counted_from)
        began = time.perf_counter()
        try:
            with target.active():
                result = work(sampler, first, n, lambda done, first=first: reached(first + done))  # type: ignore[misc]
        except MemoryError as error:
            if n <= cuts.step:
                raise TooLargeError(f"the model does not fit on {target.name}") from error
            pace = Pace(cuts.step, n // 2)
            continue
        pace.learn(n, time.perf_counter() - began)
        yield Finished(first, n, result, sampler.origin)
        numbers = numbers[n:]


def _whole_shard(work: Work[T], cuts: Cuts, request: Request, numbers: range) -> list[Finished[T]]:
    return list(map_ranges(request, work, numbers, cuts))
