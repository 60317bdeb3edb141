"""Ranges of sample numbers, shared out over the caller's Dask client."""

import dataclasses
import io
import itertools
import logging
import pickle
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from gpusw.arguments import import_extra
from gpusw.errors import ArgumentTypeError, ClusterError
from gpusw.graphs.graph import Graph
from gpusw.runs.pace import Pace
from gpusw.sampling.sampler import Request
from gpusw.version import __version__

T = TypeVar("T")
#: Of a request, the first sample number and the number of samples.
Work = Callable[[Request, int, int], T]
log = logging.getLogger("gpusw")
_SHARDS_AHEAD = 4

#: Each client's copy of each graph, which the points of a scan share.
_sent_graphs: "weakref.WeakKeyDictionary[Graph, dict[str, Any]]" = weakref.WeakKeyDictionary()
_opening = threading.Lock()


def check_client(client: Any) -> None:
    if client is not None and not isinstance(client, import_extra("distributed", "dask").Client):
        raise ArgumentTypeError(f"client must be a dask.distributed.Client, not {client!r:.80}")


def map_shards(
    client: Any, request: Request, work: Work[T], cuts: Sequence[int]
) -> Iterator[tuple[int, int, T]]:
    """``(start, n, work(request, start, n))`` for shards that begin and end at some of ``cuts``."""
    pace = Pace(request)
    return map_ranges(client, request, work, pace, pace.ranges_at(cuts), cuts[-1] - cuts[0])


def map_ranges(
    client: Any,
    request: Request,
    work: Work[T],
    pace: Pace,
    ranges: Iterator[tuple[int, int]],
    n: int,
) -> Iterator[tuple[int, int, T]]:
    """As `map_shards`, for ranges that follow ``pace`` and hold ``n`` samples. They come in order.

    Dask runs the shards of a lost worker again, and they give the same result.
    """
    check_client(client)
    distributed = import_extra("distributed", "dask")
    if client.status != "running":
        raise ClusterError(f"the Dask client is {client.status}")
    waiting: deque[tuple[int, int, Any]] = deque()
    try:
        if not (threads := _threads(client)):
            log.info("waiting for a Dask worker")
            client.wait_for_workers(1)
        pace.share(n, threads or _threads(client))
        # Each thread of a worker takes a shard of its own.
        request = dataclasses.replace(request, threads=request.threads or 1)
        sent = _send(client, _Parcel(work, request)), _sent_graph(client, request.model.graph)
        while True:
            room = _SHARDS_AHEAD * max(1, _threads(client)) - len(waiting)
            for start, count in itertools.islice(ranges, max(room, 0)):
                waiting.append((start, count, client.submit(draw, *sent, start, count, pure=False)))
            if not waiting:
                return
            result, seconds = waiting[0][2].result()
            start, count, _ = waiting.popleft()
            pace.learn(count, seconds)
            yield start, count, result
    except distributed.KilledWorker as error:
        raise ClusterError("one shard ended several workers; they may lack memory") from error
    except (CancelledError, distributed.comm.CommClosedError) as error:
        raise ClusterError("the connection to the Dask cluster was lost") from error
    finally:
        for *_, future in waiting:
            future.release()


def draw(parcel: "_Parcel", graph: Graph, start: int, n: int) -> tuple[Any, float]:
    """One shard, on a worker; and the seconds that it took."""
    work, request = parcel.open(graph)
    began = time.perf_counter()
    return work(request, start, n), time.perf_counter() - began


class _Parcel:
    """Work and a request, less the graph. A worker opens it once, and so prepares one model."""

    def __init__(self, work: Work[Any], request: Request) -> None:
        file = io.BytesIO()
        pickler = import_extra("cloudpickle", "dask").Pickler(file)
        pickler.persistent_id = lambda item: "graph" if item is request.model.graph else None
        try:
            pickler.dump((work, request))
        except (TypeError, pickle.PicklingError) as error:
            raise ArgumentTypeError(f"the work cannot be sent to Dask workers: {error}") from error
        self._release, self._packed = __version__, file.getvalue()
        self._opened: tuple[Work[Any], Request] | None = None

    def open(self, graph: Graph) -> tuple[Work[Any], Request]:
        if self._release != __version__:
            raise ClusterError(f"a worker has gpusw {__version__}, and the client {self._release}")

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> Graph:
                return graph

        with _opening:
            self._opened = self._opened or Unpickler(io.BytesIO(self._packed)).load()
        return self._opened

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}


def _threads(client: Any) -> int:
    return sum(client.nthreads().values())


def _send(client: Any, value: Any) -> Any:
    """As a task, since what is scattered is lost with the workers that hold it."""
    with import_extra("dask", "dask").config.set(
        {"distributed.admin.large-graph-warning-threshold": 1 << 62}
    ):
        return client.submit(pickle.loads, pickle.dumps(value), pure=False)


def _sent_graph(client: Any, graph: Graph) -> Any:
    copies = _sent_graphs.setdefault(graph, {})
    if client.id not in copies or copies[client.id].status not in ("pending", "finished"):
        copies[client.id] = _send(client, graph)
    return copies[client.id]
