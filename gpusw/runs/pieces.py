"""Drawing a run's rows: piece by piece, straight into a store, or as whole arrays."""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpusw.runs.ranges import Cuts, Finished, T, Work, map_ranges
from gpusw.runs.record import Record
from gpusw.runs.sample_arrays import along
from gpusw.runs.store import RunArrays
from gpusw.sampling.drawing import AnySampler, draw_arrays, empty_arrays
from gpusw.sampling.request import Origin, Request
from gpusw.sampling.sampler import Count
from gpusw.targets.cpu import Cpu
from gpusw.targets.devices import target_for
from gpusw.targets.launch import Array, Target

if TYPE_CHECKING:
    from distributed import Client

#: Flat arrays, and what drew them.
Piece = tuple[dict[str, np.ndarray], Origin]


class Drawing(NamedTuple):
    """Row k of its run is sample number ``record.start + k``."""

    request: Request
    record: Record
    client: "Client | None" = None
    #: Gets the number of the row up to which all are drawn.
    report: Count = lambda row: None

    def silent(self) -> "Drawing":
        return self._replace(report=lambda row: None)

    def pieces(
        self, first: int, end: int, is_steady: bool = True, target: Target | None = None
    ) -> Iterator[Piece]:
        """Rows ``first`` to ``end``, in order."""
        work = functools.partial(draw_arrays, bonds=self.record.has_bonds)
        # Steady pieces go to a store, whose chunks are counted from the run's first row.
        counted_from = self.record.start + (0 if is_steady else first)
        cuts = Cuts(self._row_bytes, counted_from=counted_from, is_steady=is_steady)
        for finished in self._map(work, first, end, cuts, target):
            yield finished.result, finished.origin

    def written(self, store: RunArrays, first: int, end: int) -> Iterator[tuple[int, Origin]]:
        """Have the workers write whole chunks. Each item is a count of rows, and its origin."""
        work = functools.partial(_draw_and_write, store, self.record.start)
        cuts = Cuts(self._row_bytes, store.rows_per_chunk, counted_from=self.record.start)
        for finished in self._map(work, first, end, cuts):
            yield finished.n, finished.origin

    def gathered(self, first: int, end: int, on_device: bool = False) -> Piece:
        """Rows ``first`` to ``end``, in the shapes of the record's layout."""
        request, layout = self.request, self.record.layout(end - first)
        if on_device:
            target = target_for(request.device, request.threads)
            with target.active():
                arrays = empty_arrays(target, layout)
            return arrays, self._fill_in_place(arrays, first, end, target)
        arrays, start = empty_arrays(Cpu(1), layout), self.record.start
        if self.client is not None:
            return arrays, self._fill_by_copies(arrays, first, end)
        target = request.target(range(start + first, start + end))
        fill = self._fill_in_place if target.is_host else self._fill_by_copies
        return arrays, fill(arrays, first, end, target)

    @property
    def _row_bytes(self) -> int:
        return self.record.sample_bytes()

    def _fill_by_copies(
        self, arrays: dict[str, Array], first: int, end: int, target: Target | None = None
    ) -> Origin:
        origin, row = Origin(), 0
        for drawn, source in self.pieces(first, end, is_steady=False, target=target):
            count = self.record.count(drawn)
            for name, array in arrays.items():
                region = array[along(self.record.axis, row, row + count)]
                region[...] = drawn[name].reshape(region.shape)
            origin, row = origin.merged(source), row + count
        return origin

    def _fill_in_place(
        self, arrays: dict[str, Array], first: int, end: int, target: Target
    ) -> Origin:
        axis, start = self.record.axis, self.record.start + first

        def work(sampler: AnySampler, number: int, n: int, report: Count) -> None:
            rows = along(axis, number - start, number - start + n)
            flat = {name: _flat(array, axis)[rows] for name, array in arrays.items()}
            sampler.fill_arrays(flat, number, report)

        # Only bonds are drawn in memory of their own.
        cuts = Cuts(self._row_bytes if self.record.has_bonds else 0, counted_from=start)
        origin = Origin(target.name)
        for finished in self._map(work, first, end, cuts, target):
            origin = finished.origin
        return origin

    def _map(
        self, work: Work[T], first: int, end: int, cuts: Cuts, target: Target | None = None
    ) -> Iterator[Finished[T]]:
        start = self.record.start
        numbers = range(start + first, start + end)
        return map_ranges(
            self.request,
            work,
            numbers,
            cuts,
            self.client,
            lambda number: self.report(number - start),
            target,
        )


def _flat(array: Array, axis: int) -> Array:
    """With each sample along one axis."""
    return array.reshape(*array.shape[: axis + 1], math.prod(array.shape[axis + 1 :]))


def _draw_and_write(
    store: RunArrays,
    run_start: int,
    sampler: AnySampler,
    first: int,
    n: int,
    report: Count,
) -> None:
    store.confirm()
    drawn = draw_arrays(sampler, first, n, report, bonds="bonds" in store.arrays)
    store.write(first - run_start, drawn)
