"""Sums of columns over blocks of samples.

Blocks, and the chunks in which they are added up, are fixed by the sample numbers alone. So the
sums are the same to the last bit however the samples were batched or shared out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpusw.analysis.batch import Batch
from gpusw.analysis.block_sums import BlockSpreads, BlockSums, Indices, RunningSums, about, spreads
from gpusw.analysis.estimates import HANDFUL, Estimate, allowance, jackknife, shifted
from gpusw.analysis.observables import (
    OF_SPINS,
    Observable,
    Source,
    Variance,
    evaluate,
    is_standard,
    largest_size,
)
from gpusw.analysis.rare_phases import ENERGY, Moments, RarePhases, may_have_traps
from gpusw.analysis.spectrum import GROUPS, Spectrum, reweighted_columns
from gpusw.arguments import require_memory, to_host
from gpusw.errors import ArgumentError
from gpusw.models import Model
from gpusw.models.forms import Floats
from gpusw.sizes import floor_power_of_two

_MOST_BLOCKS, _FEWEST_BLOCKS = 1024, 100
_NUMBERS_IN_BLOCKS = 1 << 21
#: A larger array is not kept for each block.
_LARGEST_KEPT = 1 << 12
#: About this many copies of a large array are in use at once.
_COPIES = 13
_CHUNK_BYTES, _MOST_IN_CHUNK = 1 << 24, 1 << 12
#: Fewer samples do not tell the error of a variance, or of a ratio of moments.
_FEWEST_FOR_HIGHER_MOMENTS = 10
#: Rounding may add this share, and this much, to an observable that is made from a variance.
_ROUNDING_SHARE, _NEGLIGIBLE = 1e-4, 1e-9


@dataclass
class Chunks:
    """Consecutive chunks of samples, measured."""

    blocks: Indices  # each one's block
    counts: Indices  # each one's number of states
    sums: dict[int, Floats]  # by the column's place in `Tally.columns`
    variances: set[int]  # the places whose sums are rows as in `BlockSpreads`
    spectrum: Spectrum | None

    def add(self, later: "Chunks") -> None:
        """Add a later state of the same chains."""
        for place, theirs in later.sums.items():
            mine = self.sums[place] = self.sums[place].astype(np.float64, copy=False)
            if place in self.variances:
                mine[:, 1:] += about(mine[:, 0], theirs, later.counts)[:, 1:]
            else:
                mine += theirs
        self.counts = self.counts + later.counts
        if self.spectrum is not None and later.spectrum is not None:
            self.spectrum.add(later.spectrum)


class Tally:
    """For ``n`` samples, numbered from 0. Each has ``branches`` consecutive rows in a batch."""

    def __init__(
        self,
        model: Model,
        observables: Mapping[str, Observable],
        n: int,
        spectrum: bool = False,
        branches: int = 1,
    ) -> None:
        self.observables, self.branches = observables, branches
        self.columns = list(dict.fromkeys(c for it in observables.values() for c in it.columns))
        if ENERGY not in self.columns and may_have_traps(model):
            self.columns.append(ENERGY)
        self._variances = {k for k, it in enumerate(self.columns) if isinstance(it, Variance)}
        size, graph = largest_size(model, observables), model.graph
        require_memory("the observables' sums", _COPIES * 8 * size)
        # The two samples of an overlap must lie in one block.
        together = 2 if "paired" in self.columns else 1
        if n < together:
            raise ArgumentError("an overlap needs at least two samples")
        blocks = min(n // together, _MOST_BLOCKS, max(_FEWEST_BLOCKS, _NUMBERS_IN_BLOCKS // size))
        #: Block b runs from sample ``edges[b]`` to ``edges[b + 1]``.
        self.edges = np.append(np.arange(blocks) * (n // together) // blocks * together, n)
        #: About the memory that measuring one sample takes.
        self.row_bytes = graph.n_nodes + 100
        if any(it != OF_SPINS["mean_spin"] and not is_standard(it) for it in observables.values()):
            self.row_bytes += 32 * graph.n_nodes + 8 * graph.n_edges
        # Each chunk has a sum of its own, and a chunk is at most a block.
        self.row_bytes += (size > 1) * (size + 8 * size * blocks // n)
        self.row_bytes *= branches
        fitting = max(min(_CHUNK_BYTES // self.row_bytes, _MOST_IN_CHUNK, n // blocks), together)
        #: Batches may be cut only at block edges and at multiples of this power of two.
        self.chunk = floor_power_of_two(fitting)
        self.counts = np.zeros(blocks, np.int64)
        self.spectrum = Spectrum() if spectrum else None
        self._reweighted = reweighted_columns(model, observables) if spectrum else []
        self._kept: dict[int, BlockSums | BlockSpreads | RunningSums] = {}

    def measure(
        self, batch: Batch, first: int, count: int, on_device: bool = False, rounds: int = 1
    ) -> Chunks:
        """The sums for samples ``first`` onwards, by chunks. A branch has ``rounds`` rows."""
        batch.branches, end = self.branches * rounds, first + count
        inner = self.edges[slice(*np.searchsorted(self.edges, [first, end]))]
        cuts = np.union1d(np.arange(first - first % self.chunk, end, self.chunk).clip(first), inner)
        starts = (cuts - first) * batch.branches
        sums = {
            place: _chunk_sums(batch, column, starts, on_device)
            for place, column in enumerate(self.columns)
        }
        blocks = np.searchsorted(self.edges, cuts, "right") - 1
        counts, spectrum = np.diff(cuts, append=end) * batch.branches, None
        if self.spectrum is not None:
            spectrum = Spectrum.of(batch, self._reweighted, np.repeat(blocks % GROUPS, counts))
        return Chunks(blocks, counts, sums, self._variances, spectrum)

    def add(self, chunks: Chunks) -> None:
        """Chunks of one block must come in order."""
        np.add.at(self.counts, chunks.blocks, chunks.counts)
        for place, sums in chunks.sums.items():
            if place not in self._kept:
                self._kept[place] = self._keeper(place, sums)
            self._kept[place].add(chunks.blocks, chunks.counts, sums)
        if self.spectrum is not None and chunks.spectrum is not None:
            self.spectrum.add(chunks.spectrum)

    def estimates(
        self, model: Model, rare_phases: RarePhases | None = None, draws: float | None = None
    ) -> dict[str, Estimate]:
        """``draws`` is the run's chances of meeting a rare phase; by default, one a sample."""
        rare_phases, found = rare_phases or RarePhases(model), {}
        draws = draws or int(self.edges[-1])
        if ENERGY in self.columns and len(self.counts) > 1:
            rare_phases.discount_traps(self._moments(ENERGY))
        for name, observable in self.observables.items():
            estimate = self.jackknifed(model, observable)
            if len(self.counts) > 1 and rare_phases.rivals is not None:
                estimate = rare_phases.widened(estimate, observable, self.means(observable), draws)
            is_mean = not (observable.is_ratio or isinstance(observable.columns[0], Variance))
            if not is_mean and len(self.counts) < _FEWEST_FOR_HIGHER_MOMENTS:
                estimate = Estimate(estimate.value, math.nan)
            constant = observable.constant(model)
            found[name] = shifted(estimate, constant) if constant else estimate
        return found

    def means(self, observable: Observable) -> list[Moments]:
        """Of each of its columns."""
        return list(map(self._moments, observable.columns))

    def _moments(self, column: Source) -> Moments:
        kept, n = self._kept[self.columns.index(column)], self.counts.sum()
        if isinstance(kept, BlockSpreads):
            centre = kept.rows[0, 0]
            first, second = about(centre, kept.rows, self.counts)[:, 1:].sum(axis=0) / n
            return centre + first, second - first**2
        if isinstance(kept, RunningSums):
            return kept.estimate(self.counts).value
        return kept.rows.sum(axis=0) / n

    def _keeper(self, place: int, sums: Floats) -> BlockSums | BlockSpreads | RunningSums:
        if place in self._variances:
            return BlockSpreads(len(self.counts))
        shape = sums.shape[1:]
        is_large = math.prod(shape) > _LARGEST_KEPT
        return RunningSums(shape) if is_large else BlockSums(len(self.counts), shape)

    def jackknifed(self, model: Model, observable: Observable) -> Estimate:
        """Without its constant, and with the error that the samples themselves show."""
        kept = [self._kept[self.columns.index(column)] for column in observable.columns]
        if isinstance(kept[0], RunningSums):
            # Every observable that is an array is a multiple of one column.
            mean = kept[0].estimate(self.counts)
            return Estimate(*(observable.value(model, it) for it in (mean.value, mean.error)))
        if len(self.counts) == 1 and (observable.is_ratio or isinstance(kept[0], BlockSpreads)):
            return Estimate(math.nan, math.nan)
        if isinstance(kept[0], BlockSpreads):
            return self._from_variance(model, observable, kept[0].rows)
        sums = [it.rows for it in kept if isinstance(it, BlockSums)]
        return jackknife(lambda *means: observable.value(model, *means), sums, self.counts)

    def _from_variance(self, model: Model, observable: Observable, rows: Floats) -> Estimate:
        centre, n, blocks = rows[0, 0], self.counts.sum(), len(self.counts)
        rounding = (2 * np.spacing(abs(centre))) ** 2

        def value(first: Floats, second: Floats) -> Floats:
            variance = (second - first**2) * n / (n - 1)
            return observable.value(model, np.where(variance > rounding, variance, 0))

        found = jackknife(value, list(about(centre, rows, self.counts).T[1:]), self.counts)
        if observable.value(model, rounding) > _ROUNDING_SHARE * found.value + _NEGLIGIBLE:
            return Estimate(math.nan, math.nan)
        if blocks < HANDFUL:
            # A handful seldom shows its tails, so take at least the error of normal numbers.
            normal = found.value * math.sqrt(2 / (blocks - 1)) * allowance(blocks)
            return Estimate(found.value, max(found.error, normal))
        return found


def _chunk_sums(batch: Batch, column: Source, starts: Indices, on_device: bool) -> Floats:
    values = evaluate(batch, column, on_device)
    if callable(values):
        pieces = map(slice, starts, [*starts[1:], None])
        return np.array([to_host(values(rows)) for rows in pieces])
    if isinstance(column, Variance):
        return spreads(values, starts)
    return np.add.reduceat(values, starts)
