"""Three ways to keep a column's sums over independent blocks of samples."""

import numpy as np
from numpy.typing import NDArray

from gpusw.analysis.estimates import Estimate, allowance, allowing_for_skew, known_error
from gpusw.models.forms import Floats

Indices = NDArray[np.int64]


class BlockSums:
    """The sum of each block."""

    def __init__(self, n_blocks: int, shape: tuple[int, ...]) -> None:
        self.rows = np.zeros((n_blocks, *shape))

    def add(self, blocks: Indices, counts: Indices, sums: Floats) -> None:
        """Add some chunks, in order. Each has a block, a number of states, and their sum."""
        if sums.ndim == 1:
            np.add.at(self.rows, blocks, sums)
        else:
            for block, row in zip(blocks, sums, strict=True):
                self.rows[block] += row


class BlockSpreads:
    """For each block: a centre, the sum of the deviations from it, and of their squares.

    The centre is the block's first value, so a variance is not lost beside a large mean.
    """

    def __init__(self, n_blocks: int) -> None:
        self.rows = np.zeros((n_blocks, 3))
        self.rows[:, 0] = np.nan

    def add(self, blocks: Indices, counts: Indices, sums: Floats) -> None:
        centres = self.rows[:, 0]
        is_first = np.isnan(centres[blocks]) & (np.diff(blocks, prepend=-1) != 0)
        centres[blocks[is_first]] = sums[is_first, 0]
        moved = about(centres[blocks], sums, counts)
        for power in (1, 2):
            np.add.at(self.rows[:, power], blocks, moved[:, power])


def spreads(values: Floats, starts: Indices) -> Floats:
    """Rows as in `BlockSpreads`, for the values from each start to the next."""
    centres = values[starts]
    deviations = values - np.repeat(centres, np.diff(starts, append=len(values)))
    first = np.add.reduceat(deviations, starts)
    second = np.add.reduceat(np.square(deviations, out=deviations), starts)
    return np.column_stack([centres, first, second])


def about(centres: Floats, rows: Floats, counts: Indices) -> Floats:
    """Rows as in `BlockSpreads`, about other centres."""
    old_centres, first, second = rows.T
    shift = old_centres - centres
    moved = (first + counts * shift, second + shift * (2 * first + counts * shift))
    return np.column_stack([np.broadcast_to(centres, len(rows)), *moved])


class RunningSums:
    """For the mean of a large array: three sums over the finished blocks, and no block's own."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        #: The first block's mean. Powers are taken about it, or a large offset would swamp them.
        self._centre: Floats | None = None
        #: Of each block's deviation, its square and its cube, each times the block's count.
        self._total, self._squares, self._cubes = np.zeros((3, *shape))
        self._block, self._count, self._sum = -1, 0, np.zeros(shape)

    def add(self, blocks: Indices, counts: Indices, sums: Floats) -> None:
        for block, count, row in zip(blocks, counts, sums, strict=True):
            if block != self._block:
                self._finish_block()
            self._block, self._count = block, self._count + count
            self._sum += row

    def estimate(self, counts: Indices) -> Estimate:
        """The mean, given each block's count."""
        self._finish_block()
        n, blocks = counts.sum(), len(counts)
        shift = self._total / n
        mean, scatter = self._centre + shift, self._squares - shift * self._total
        scatter[scatter <= 0] = np.nan
        skew = self._cubes - shift * (3 * scatter + shift * self._total)
        others = max(blocks - 1, 1)
        error = known_error(mean, np.sqrt(scatter / (others * n))) * allowance(blocks)
        return Estimate(mean, allowing_for_skew(error, skew / (others * scatter)))

    def _finish_block(self) -> None:
        if self._count:
            if self._centre is None:
                self._centre = self._sum / self._count
            self._sum -= self._count * self._centre
            deviation = self._sum / self._count
            for power in (self._total, self._squares, self._cubes):
                power += self._sum
                self._sum *= deviation
            self._count, self._sum[...] = 0, 0
