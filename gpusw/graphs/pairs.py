"""From rows that name pairs of nodes, perhaps more than once, to bonds."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.arguments import one_of
from gpusw.errors import ArgumentError
from gpusw.graphs.graph import MAX_NODES, Graph, Reading, check_size

Labels = Sequence[Hashable] | NDArray[Any]
Floats = NDArray[np.float64]
Rows = NDArray[np.signedinteger]

SYMMETRISE_RULES = ("mean", "sum", "max", "min")
# Rounding leaves computed matrices, such as inverses, this far from symmetric.
_RELATIVE_TOLERANCE = 1e-9
_TOLERANCE_OF_LARGEST = 1e-14
_ROWS_IN_CACHE = 1 << 15
_GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def graph_from_pairs(
    ends: NDArray[np.integer],
    weights: Floats | None,
    labels: Labels,
    symmetrise: str | None = None,
    *,
    matrix: bool = False,
    parallel: bool = False,
    place: Callable[[int], str] | None = None,
) -> Graph:
    """One bond for each pair of nodes, in the order and direction of the pair's first row.

    Parameters
    ----------
    ends
        Shape (n_rows, 2): positions in ``labels``.
    matrix
        The rows are a matrix's non-zero entries, so a row with no mirror image faces a zero.
    parallel
        Rows in the same direction are parallel bonds, which add.
    place
        Names a row in messages, such as ``"line 7"``.
    """
    if symmetrise is not None:
        one_of("symmetrise rule", symmetrise, SYMMETRISE_RULES)
    if not len(labels):
        raise ArgumentError("the graph has no nodes")
    check_size(len(labels), len(ends) // 2)
    rows = _PairRows(ends, weights, labels, place)
    rows.require_finite_weights()
    if parallel:
        rows = rows.with_parallel_bonds_added()

    later, first, n_reversed = _repeats(rows.ends)
    is_loop = rows.ends[:, 0] == rows.ends[:, 1]
    loops = np.flatnonzero(is_loop)
    is_bond = np.logical_not(is_loop, out=is_loop)
    between_two = is_bond[later]
    is_bond[later] = False
    unmirrored = np.empty(0, np.intp)
    if matrix:
        unmirrored = np.flatnonzero(is_bond & (np.bincount(first, minlength=len(is_bond)) == 0))
    if symmetrise is None:
        rows.require_equal_weights(later, first, unmirrored)
        merged = rows.weights
    else:
        merged = rows.combined_weights(later, first, unmirrored, symmetrise)
        if matrix:
            is_bond &= merged != 0

    graph = Graph(_kept(rows.ends, is_bond), labels=labels)
    if merged is not None:  # set here, since `Graph` would copy and check them again
        vars(graph)["weights"] = merged[is_bond]
        graph.weights.flags.writeable = False
    distinct_loops = np.setdiff1d(loops, later[~between_two])
    loop_weights = np.ones(len(distinct_loops)) if merged is None else merged[distinct_loops]
    if loop_weights.any():
        graph.self_loops = np.bincount(rows.ends[distinct_loops, 0], loop_weights, graph.n_nodes)
    n_repeated = int(np.count_nonzero(between_two)) - n_reversed
    graph.reading = Reading(len(loops), n_reversed, n_repeated, symmetrise)
    return graph


def number_ids(ids: NDArray[np.integer]) -> tuple[NDArray[np.integer], Labels]:
    """Integer ids as positions among the distinct ids in numeric order, and those ids.

    To spare memory, the positions may be written over ``ids``.
    """
    largest = int(ids.max(initial=0))
    if ids.min(initial=0) < 0 or largest > 4 * ids.size:
        import pandas as pd

        positions, distinct = pd.factorize(ids.ravel(), sort=True)
        return positions.reshape(ids.shape), distinct
    used = np.zeros(largest + 1, bool)
    for start in range(0, len(ids), _ROWS_IN_CACHE):
        used[ids[start : start + _ROWS_IN_CACHE].astype(np.intp)] = True
    smallest = int(used.argmax())
    if used[smallest:].all():
        return (np.subtract(ids, smallest, out=ids) if smallest else ids), range(
            smallest, largest + 1
        )
    distinct = np.flatnonzero(used)
    position_of = np.empty(len(used), np.int32)
    position_of[distinct] = np.arange(len(distinct), dtype=np.int32)
    for start in range(0, len(ids), _ROWS_IN_CACHE):
        piece = slice(start, start + _ROWS_IN_CACHE)
        ids[piece] = position_of.take(ids[piece])
    return ids, distinct


class _PairRows:
    """The rows' weights: checking and combining them, with messages in the user's labels."""

    def __init__(
        self,
        ends: NDArray[np.integer],
        weights: Floats | None,
        labels: Labels,
        place: Callable[[int], str] | None,
    ) -> None:
        self.ends = np.ascontiguousarray(ends, np.int32).reshape(-1, 2)
        self.weights, self.labels, self.place = weights, labels, place

    def require_finite_weights(self) -> None:
        if self.weights is not None and not (finite := np.isfinite(self.weights)).all():
            raise ArgumentError(f"{self._quote(int(finite.argmin()))}; weights must be finite")

    def with_parallel_bonds_added(self) -> "_PairRows":
        keys = self.ends.view(np.int64).ravel()
        _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(pair, self.weights).astype(np.float64)
        order = np.argsort(first)
        return _PairRows(self.ends[first[order]], totals[order], self.labels, None)

    def require_equal_weights(self, later: Rows, first: Rows, unmirrored: Rows) -> None:
        if self.weights is None:
            return
        one, other = self.weights[first], self.weights[later]
        noise = _TOLERANCE_OF_LARGEST * np.minimum(np.abs(one), np.abs(other)).max(initial=0)
        unequal = np.flatnonzero(np.abs(one - other) > _RELATIVE_TOLERANCE * np.abs(one) + noise)
        unmirrored = unmirrored[np.abs(self.weights[unmirrored]) > noise]
        if unequal.size:
            earliest = unequal[later[unequal].argmin()]
            conflict = f"{self._quote(first[earliest])}, but {self._quote(later[earliest])}"
        elif unmirrored.size:
            conflict = f"{self._quote(unmirrored[0])}, but the opposite entry is 0"
        else:
            return
        raise ArgumentError(
            f"the weights are not symmetric: {conflict}. Say how to combine them with "
            'symmetrise="mean", "sum", "max" or "min"; a matrix that fills only one triangle '
            'needs "sum"'
        )

    def combined_weights(self, later: Rows, first: Rows, unmirrored: Rows, rule: str) -> Floats:
        """Each pair's weight under ``rule``, at its first row."""
        given = np.ones(len(self.ends)) if self.weights is None else self.weights
        combine = {"max": np.maximum, "min": np.minimum}.get(rule, np.add)
        combined = given.copy()
        with np.errstate(over="ignore"):
            combine.at(combined, first, given[later])
        if not np.isfinite(combined).all():
            raise ArgumentError("the weights are so large that their sum overflows")
        combined[unmirrored] = combine(combined[unmirrored], 0)
        if rule == "mean":
            combined /= 1 + np.bincount(np.r_[first, unmirrored], minlength=len(given))
        return combined

    def _quote(self, row: int) -> str:
        assert self.weights is not None
        pair = [self.labels[node] for node in self.ends[row]]
        u, v = (label.item() if isinstance(label, np.generic) else label for label in pair)
        where = f" ({self.place(row)})" if self.place else ""
        return f"the pair {u!r}, {v!r} has weight {self.weights[row]:.12g}{where}"


def _kept(ends: NDArray[np.int32], keep: NDArray[np.bool_]) -> NDArray[np.int32]:
    """``ends[keep]``, frozen so that `Graph` need not copy it. Rows move fastest as one word."""
    kept = np.empty((np.count_nonzero(keep), 2), np.int32)
    source, target = ends.view(np.int64).ravel(), kept.view(np.int64).ravel()
    for start in range(0, len(ends), _ROWS_IN_CACHE):
        piece = source[start : start + _ROWS_IN_CACHE][keep[start : start + _ROWS_IN_CACHE]]
        target[: len(piece)] = piece
        target = target[len(piece) :]
    kept.flags.writeable = False
    return kept


def _pair_keys(ends: NDArray[np.int32]) -> NDArray[np.uint64]:
    low, high = np.minimum(ends[:, 0], ends[:, 1]), np.maximum(ends[:, 0], ends[:, 1])
    return (low * np.int64(MAX_NODES) + high).view(np.uint64)


def _repeats(ends: NDArray[np.int32]) -> tuple[Rows, Rows, int]:
    """The rows whose pair came before, each one's first row, and how many of them reverse it.

    An argsort would take longer than parsing the file. So a plain sort runs on words that hold a
    hash of the pair above the row number, and the few pairs that share a hash are settled after.
    """
    row_mask = np.uint64((1 << len(ends).bit_length()) - 1)
    words = np.arange(len(ends), dtype=np.uint64)
    for start in range(0, len(ends), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        words[rows] |= _pair_keys(ends[rows]) * _GOLDEN_MULTIPLIER & ~row_mask
    words.sort()

    found = np.empty((2, len(ends)), np.int32)  # only the part that is used takes memory
    strangers = [np.empty(0, np.intp)]
    start = n_found = n_reversed = 0
    while start < len(words):
        last_word = words[min(start + _ROWS_IN_CACHE, len(words)) - 1]
        piece = words[start : words.searchsorted(last_word | row_mask, "right")]
        start += len(piece)
        follows = np.flatnonzero(piece[1:] ^ piece[:-1] <= row_mask) + 1
        if not follows.size:
            continue
        run_starts = np.maximum.accumulate((follows - 1) * (np.diff(follows, prepend=-1) > 1))
        later, first = ((piece[at] & row_mask).view(np.intp) for at in (follows, run_starts))
        later_ends, first_ends = ends.take(later, axis=0), ends.take(first, axis=0)
        same = _pair_keys(later_ends) == _pair_keys(first_ends)
        n_same = int(np.count_nonzero(same))
        found[:, n_found : n_found + n_same] = later[same], first[same]
        n_found += n_same
        n_reversed += int(np.count_nonzero(same & (later_ends[:, 0] != first_ends[:, 0])))
        strangers.append(later[~same])

    rest = np.sort(np.concatenate(strangers))
    _, earliest, pair = np.unique(_pair_keys(ends[rest]), return_index=True, return_inverse=True)
    first = rest[earliest[pair]]
    later, first = rest[rest != first], first[rest != first]
    found[:, n_found : n_found + len(later)] = later, first
    n_reversed += int(np.count_nonzero(ends[later, 0] != ends[first, 0]))
    return found[0, : n_found + len(later)], found[1, : n_found + len(later)], n_reversed
