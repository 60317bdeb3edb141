"""A table's label columns, gathered block by block and then numbered."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORD = 8
_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(_WORD + 1)], np.uint64)


class LabelCells:
    """Integers, until a block holds text; from then on, all the cells count as text.

    Text is kept as bytes and numbered as integers. Millions of Python strings would take several
    times the memory, and looking each up would miss the cache several times.
    """

    def __init__(self, n_columns: int) -> None:
        self._n_columns = n_columns
        self._integers: list[NDArray[np.integer]] = []
        self._text = bytearray()  # a NUL, which no table may hold, ends each cell

    def append(self, block: NDArray[Any]) -> None:
        if block.dtype != object and not self._text:
            self._integers.append(block)
            return
        for rows in filter(len, [*self._integers, block]):
            texts = (rows if rows.dtype == object else rows.astype(str)).ravel().tolist()
            self._text += ("\0".join(texts) + "\0").encode()
        self._integers.clear()

    def take(self) -> tuple[NDArray[np.integer], list[str]]:
        """Hand over positions in a list of spellings or, if that is empty, the integers."""
        integers, text = self._integers, self._text
        self._integers, self._text = [], bytearray()
        if not text:
            return np.concatenate(integers), []
        stops = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
        lengths = np.diff(stops, prepend=-1).astype(np.int32) - 1
        starts = np.subtract(stops, lengths, out=stops)
        text += bytes(_WORD)
        positions, firsts = _number_spans(text, starts, lengths)
        spans = zip(starts[firsts].tolist(), lengths[firsts].tolist(), strict=True)
        spellings = [text[start : start + length].decode() for start, length in spans]
        return positions.reshape(-1, self._n_columns), spellings

    def take_texts(self) -> list[str]:
        """Hand over the cells as text, row by row."""
        cells, spellings = self.take()
        return [spellings[cell] if spellings else str(cell) for cell in cells.ravel().tolist()]


def _number_spans(
    text: bytearray, starts: NDArray[np.intp], lengths: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each span's number in order of first appearance, and the first span with each number.

    Classes of equal spans are split by their next eight bytes, until no span has more.
    """
    from pandas import factorize

    classes = np.zeros(len(starts), np.int64)
    unfinished = spans = np.arange(len(starts), dtype=np.int32)
    n_classes = offset = 0
    while len(unfinished):
        words = np.ndarray(len(text) - _WORD + 1 - offset, "<u8", text, offset, (1,))[starts]
        words &= _BYTE_MASKS[(lengths - offset).clip(max=_WORD)]
        codes, distinct = factorize(words)
        del words
        if offset:
            codes += classes[unfinished] * len(distinct)
            codes, distinct = factorize(codes)
        codes += n_classes
        classes[unfinished] = codes
        n_classes += len(distinct)
        offset += _WORD
        if not (longer := lengths > offset).all():
            unfinished, starts, lengths = unfinished[longer], starts[longer], lengths[longer]

    firsts = np.full(n_classes, len(spans), np.int32)
    np.minimum.at(firsts, classes, spans)
    order = firsts.argsort()
    number_of = np.empty(n_classes, np.int32)
    number_of[order] = np.arange(n_classes)
    return number_of[classes], firsts[order][: np.count_nonzero(firsts < len(spans))]
