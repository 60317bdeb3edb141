"""Parsing a block of a table's lines with pandas."""

import io
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusw.graphs.pairs import Floats
from gpusw.graphs.readers.dialect import SPACES, plain_number

_MAX_THREADS = 4
_BYTES_IN_CACHE = 1 << 18


class BadRowError(Exception):
    """A block's row and column at fault, as far as they are known."""

    def __init__(self, row: int | None = None, column: int | None = None) -> None:
        self.row, self.column = row, column


@dataclass
class BlockParser:
    """Rows have ``width`` cells, and empty ones after them up to ``n_written``."""

    separator: str
    decimal: str
    width: int
    n_written: int
    label_columns: list[int]
    number_columns: list[int]
    _saw_names: bool = False

    def parse_all(self, blocks: Iterable[str]) -> Iterator[tuple[NDArray[Any], Floats]]:
        """`parse` of each block in turn, on a few threads, since pandas releases the GIL."""
        usable = (
            os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(_MAX_THREADS)
        )
        n_threads = min(len(usable), _MAX_THREADS)
        with ThreadPoolExecutor(n_threads) as pool:
            pending: deque[Future[tuple[NDArray[Any], Floats]]] = deque()
            for block in blocks:
                pending.append(pool.submit(self.parse, block))
                if len(pending) > n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def parse(self, block: str) -> tuple[NDArray[Any], Floats]:
        """The block's labels, as integers or else as text, and its numbers."""
        # A row of zeros on top sets the number of columns, and suits every type.
        content = f"{self.separator.join('0' * self.n_written)}\n{block}".encode()
        as_text = self._saw_names or self._has_leading_zero(content)
        frame = self._frame(content, as_text)
        if not as_text and any(frame[column].dtype != np.int64 for column in self.label_columns):
            self._saw_names = True
            frame = self._frame(content, labels_are_text=True)
        frame = _without_empty_rows(frame)
        for column in range(self.width, self.n_written):
            if not (empty := frame[column].to_numpy(object) == "").all():
                raise BadRowError(int(empty.argmin()))
        return self._labels(frame), self._numbers(frame)

    def _frame(self, content: bytes, labels_are_text: bool) -> Any:
        import pandas as pd

        try:
            frame = pd.read_csv(
                io.BytesIO(content),
                sep=r"\s+" if self.separator == SPACES else self.separator,
                header=None,
                decimal=self.decimal,
                dtype=dict.fromkeys(self.label_columns, object) if labels_are_text else None,
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError:
            raise BadRowError from None
        return frame.iloc[1:]

    def _has_leading_zero(self, content: bytes) -> bool:
        """Whether a cell may be like 007, which pandas would take for 7."""
        if not self.label_columns:
            return False
        everything = np.frombuffer(content, np.uint8)
        for start in range(0, len(content), _BYTES_IN_CACHE):
            codes = everything[start : start + _BYTES_IN_CACHE + 2]
            before, after = codes[:-2], codes[2:]
            # Spaces, quotes and line ends all come before the comma in ASCII.
            found = before < ord(",")
            found |= before == ord(self.separator)
            found &= codes[1:-1] == ord("0")
            found &= after - np.uint8(ord("0")) < 10
            if found.any():
                return True
        return False

    def _labels(self, frame: Any) -> NDArray[Any]:
        columns = [frame[column].to_numpy() for column in self.label_columns]
        if not columns or not len(frame):
            return np.empty((len(frame), len(columns)), np.int32)
        if columns[0].dtype != object:
            small = all(ids.min(initial=0) >= 0 and ids.max(initial=0) < 2**31 for ids in columns)
            return np.stack(columns, axis=1, dtype=np.int32 if small else np.int64)
        labels = np.stack(columns, axis=1)
        if not all(labels.ravel().tolist()):
            row, column = np.argwhere(labels == "")[0]
            raise BadRowError(row, self.label_columns[column])
        return labels

    def _numbers(self, frame: Any) -> Floats:
        numbers = np.empty((len(self.number_columns), len(frame)))
        for values, column in zip(numbers, self.number_columns, strict=True):
            cells = frame[column].to_numpy()
            values[:] = cells if cells.dtype.kind in "iuf" else [self._number(c) for c in cells]
        if not (finite := np.isfinite(numbers.T)).all():
            row, column = np.argwhere(~finite)[0]
            raise BadRowError(row, self.number_columns[column])
        return numbers.T

    def _number(self, cell: object) -> float:
        text = plain_number(str(cell))
        if "_" in text or (self.decimal == "," and "." in text):
            return np.nan
        try:
            return float(text.replace(self.decimal, "."))
        except ValueError:
            return np.nan


def _without_empty_rows(frame: Any) -> Any:
    """Spreadsheets save an empty row as bare separators."""
    if frame[0].dtype.kind in "iuf":
        return frame
    candidates = frame[frame[min(1, frame.shape[1] - 1)].to_numpy(object) == ""]
    blank = [not "".join(map(str, cells)).strip() for cells in candidates.to_numpy(object)]
    return frame.drop(candidates.index[blank]) if blank else frame
