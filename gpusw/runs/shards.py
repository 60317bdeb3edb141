"""Ranges of sample numbers, shared out over the caller's Dask client."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from gpusw.arguments import import_extra
from gpusw.sampling.sampler import Request

T = TypeVar("T")
_SHARDS_PER_WORKER = 8


def map_shards(
    client: Any, request: Request, work: Callable[[Request, int, int], T], cuts: Sequence[int]
) -> Iterator[tuple[int, int, T]]:
    """``(start, n, work(request, start, n))`` for shards that begin and end at some of ``cuts``."""
    distributed = import_extra("distributed", "dask")
    shards = _SHARDS_PER_WORKER * max(1, len(client.nthreads()))
    edges = [*cuts[: -1 : max(1, (len(cuts) - 1) // shards)], cuts[-1]]
    sent = client.submit(lambda: request, pure=False)
    ranges = {
        client.submit(work, sent, start, end - start, pure=False): (start, end - start)
        for start, end in itertools.pairwise(edges)
    }
    for future in distributed.as_completed(list(ranges)):
        yield *ranges.pop(future), future.result()
