"""Samples on their way to one file: in memory while they are few, and then on disk."""

import math
import tempfile
import threading
import weakref
from pathlib import Path

import numpy as np

from gpusw.files import writing

_MEMORY_BYTES = 1 << 26


class Spool:
    """Rows that are appended, in a file beside ``path`` that has no name and ends with it."""

    def __init__(self, path: Path, row_shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape: tuple[int, ...] = (0, *row_shape)
        self.dtype, self._path, self._lock = dtype, path, threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES, dir=str(path.parent))  # noqa: SIM115
        self._row_bytes = math.prod(row_shape) * dtype.itemsize
        weakref.finalize(self, self._file.close)

    def append(self, rows: np.ndarray) -> None:
        with self._lock, writing(self._path):
            self._file.seek(self.shape[0] * self._row_bytes)
            self._file.write(rows.ravel().data)
            self._file.flush()
            self.shape = (self.shape[0] + len(rows), *self.shape[1:])

    def __getitem__(self, rows: slice) -> np.ndarray:
        wanted = range(self.shape[0])[rows]
        found = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        with self._lock:
            self._file.seek(wanted.start * self._row_bytes)
            self._file.readinto(found.ravel().data)
        return found
