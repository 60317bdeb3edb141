"""Ranges of sample numbers, shared out over the caller's Dask client."""

import io
import logging
import pickle
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from gpusw.arguments import import_extra
from gpusw.errors import ArgumentTypeError, ClusterError
from gpusw.graphs.graph import Graph
from gpusw.runs.pace import Pace
from gpusw.sampling.request import Request
from gpusw.version import __version__

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
#: The work on one range of sample numbers.
Shard = Callable[[Request, range], T]
log = logging.getLogger("gpusw")
_SHARDS_AHEAD = 4

#: Each client's copy of each graph, which the points of a scan share.
_sent_graphs: "weakref.WeakKeyDictionary[Graph, dict[str, Future]]" = weakref.WeakKeyDictionary()
_opening = threading.Lock()


def check_client(client: object) -> None:
    if client is not None and not isinstance(client, import_extra("distributed", "dask").Client):
        raise ArgumentTypeError(f"client must be a dask.distributed.Client, not {client!r:.80}")


def threads(client: "Client") -> int:
    """How many shards the cluster works on at once. This waits for its first worker."""
    check_client(client)
    if client.status != "running":
        raise ClusterError(f"the Dask client is {client.status}")
    with _explaining_failures():
        if not _threads(client):
            log.info("waiting for a Dask worker")
            client.wait_for_workers(1)
        return max(1, _threads(client))


def map_shards(
    client: "Client",
    work: Shard[T],
    request: Request,
    pace: Pace,
    numbers: range,
    counted_from: int,
) -> Iterator[T]:
    """The results of ranges that follow ``pace``, in order.

    Dask runs the shards of a lost worker again, and they give the same result.
    """
    waiting: deque[tuple[int, Future]] = deque()
    try:
        with _explaining_failures():
            sent = _send(client, _Parcel(work, request)), _sent_graph(client, request.model.graph)
            while numbers or waiting:
                room = _SHARDS_AHEAD * max(1, _threads(client))
                while numbers and len(waiting) < room:
                    count = pace.next_length(numbers, counted_from)
                    waiting.append((count, client.submit(draw, *sent, numbers[:count], pure=False)))
                    numbers = numbers[count:]
                result, seconds = waiting[0][1].result()
                pace.learn(waiting.popleft()[0], seconds)
                yield result
    finally:
        for _, future in waiting:
            future.release()


def draw(parcel: "_Parcel", graph: Graph, numbers: range) -> tuple[object, float]:
    """One shard, on a worker; and the seconds that it took."""
    work, request = parcel.open(graph)
    began = time.perf_counter()
    return work(request, numbers), time.perf_counter() - began


@contextmanager
def _explaining_failures() -> Iterator[None]:
    distributed = import_extra("distributed", "dask")
    try:
        yield
    except distributed.KilledWorker as error:
        raise ClusterError("one shard ended several workers; they may lack memory") from error
    except (CancelledError, distributed.comm.CommClosedError) as error:
        raise ClusterError("the connection to the Dask cluster was lost") from error


class _Parcel:
    """Work and a request, less the graph. A worker opens it once, and so prepares one model."""

    def __init__(self, work: Shard[object], request: Request) -> None:
        file = io.BytesIO()
        pickler = import_extra("cloudpickle", "dask").Pickler(file)
        pickler.persistent_id = lambda item: "graph" if item is request.model.graph else None
        try:
            pickler.dump((work, request))
        except (TypeError, pickle.PicklingError) as error:
            raise ArgumentTypeError(f"the work cannot be sent to Dask workers: {error}") from error
        self._release, self._packed = __version__, file.getvalue()
        self._opened: tuple[Shard[object], Request] | None = None

    def open(self, graph: Graph) -> tuple[Shard[object], Request]:
        if self._release != __version__:
            raise ClusterError(f"a worker has gpusw {__version__}, and the client {self._release}")

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: object) -> Graph:
                return graph

        with _opening:
            self._opened = self._opened or Unpickler(io.BytesIO(self._packed)).load()
        return self._opened

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_opened": None}


def _threads(client: "Client") -> int:
    return sum(client.nthreads().values())


def _send(client: "Client", value: object) -> "Future":
    """As a task, since what is scattered is lost with the workers that hold it."""
    with import_extra("dask", "dask").config.set(
        {"distributed.admin.large-graph-warning-threshold": 1 << 62}
    ):
        return client.submit(pickle.loads, pickle.dumps(value), pure=False)


def _sent_graph(client: "Client", graph: Graph) -> "Future":
    copies = _sent_graphs.setdefault(graph, {})
    if client.id not in copies or copies[client.id].status not in ("pending", "finished"):
        copies[client.id] = _send(client, graph)
    return copies[client.id]
