"""A run in a Zarr store.

The root's ``zarr.json`` is the one mark of progress. It holds the shape of every array, is
replaced in one step, and is written after the chunks that it announces. So whenever a run is
killed, every reader sees a whole prefix of it and nothing more.
"""

import json
import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpusw.errors import StoreError
from gpusw.files import make_folder, replacing, sole_writer, sync_folder
from gpusw.runs.record import Arrays, Record, batches, check_format, length, not_ours, reading
from gpusw.runs.zarr_arrays import ChunkedArray, chunk_rows, group_metadata, require_codecs

_MARK = "zarr.json"
_WRITING_THREADS = 4


@dataclass(frozen=True)
class Chunks:
    """The samples in one run's store. It can be sent to another process."""

    path: Path
    fingerprint: str
    arrays: dict[str, ChunkedArray]

    @property
    def rows_per_chunk(self) -> int:
        return next(iter(self.arrays.values())).rows_per_chunk

    def write(self, first: int, drawn: Mapping[str, np.ndarray]) -> None:
        self.confirm()
        # Off the main thread Blosc uses no threads of its own, and so always gives the same bytes.
        with ThreadPoolExecutor(_WRITING_THREADS) as pool:
            jobs = [
                pool.submit(array.write_chunk, number, drawn[name], first, self.confirm)
                for name, array in self.arrays.items()
                for number in array.chunks(first, first + length(drawn))
            ]
        for job in jobs:
            job.result()
        for array in self.arrays.values():
            sync_folder(array.folder)

    def confirm(self) -> None:
        """A worker may outlive its run, and another run may have taken the path since."""
        if not self.path.exists():
            raise StoreError(
                f"{self.path} is gone, or is on a file system that a worker does not share"
            )
        if _read_mark(self.path)["attributes"].get("fingerprint") != self.fingerprint:
            raise StoreError(f"{self.path} has been replaced by another run")


@dataclass(frozen=True)
class StoredRows:
    """The first ``n`` rows of one array, read when they are asked for."""

    chunks: Chunks
    name: str
    n: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n, *self.chunks.arrays[self.name].row_shape)

    @property
    def dtype(self) -> np.dtype:
        return self.chunks.arrays[self.name].dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        array = self.chunks.arrays[self.name]
        with reading(self.chunks.path):
            found = array.read(*rows.indices(self.n)[:2])
            self.chunks.confirm()
            if found.size and (found.reshape(len(found), -1)[:, 0] == array.fill).any():
                raise ValueError(f"it counts {self.name} that were never written")
        return found


class Store:
    """An existing store.

    Attributes
    ----------
    n, wanted
        How many samples it holds, and how many its last run was to reach.
    has_stalled
        Whether that run ended at a sample that had not coalesced.
    """

    n: int
    wanted: int
    has_stalled: bool

    def __init__(self, path: Path) -> None:
        require_codecs()
        self.path = path
        with reading(path):
            mark = self._refresh()
            model_arrays = {
                name.removeprefix("model/"): self._array(name).read(0, member["shape"][0])
                for name, member in self._members.items()
                if name.startswith("model/")
            }
            self.record = Record.decode(mark, model_arrays)
            layout = self.record.layout()
            arrays = {name: self._array(name) for name in layout}
            if {name: (it.row_shape, it.dtype) for name, it in arrays.items()} != layout:
                raise ValueError("its arrays do not fit its model")
            self.chunks = Chunks(path, mark["fingerprint"], arrays)

    @staticmethod
    def create(path: Path, record: Record, arrays: Arrays | None = None) -> bool:
        """Make a store, empty or with these samples. False if the path is taken."""
        require_codecs()

        def fill(folder: Path) -> None:
            _lay_out(folder, record)
            if arrays is not None:
                store = Store(folder)
                store.wanted = length(arrays)
                for batch in batches(arrays):
                    store.append(batch, record.device)

        return make_folder(path, fill)

    def rows(self, n: int) -> dict[str, StoredRows]:
        return {name: StoredRows(self.chunks, name, n) for name in self.chunks.arrays}

    def verify(self) -> None:
        """Check every chunk's checksum, and that the last sample is there."""
        with reading(self.path):
            for array in self.chunks.arrays.values():
                for number in array.chunks(0, self.n):
                    array.checked_bytes(number)
        for rows in self.rows(self.n).values():
            rows[-1:]

    @contextmanager
    def locked(self) -> Iterator[None]:
        # Within an array's folder, where readers of Zarr do not look for members.
        with sole_writer(self.path, self.path / "model" / "edges" / ".lock"):
            self.chunks.confirm()
            with reading(self.path):
                self._refresh()
            yield

    def append(self, drawn: Mapping[str, np.ndarray], device: str) -> None:
        self.chunks.write(self.n, drawn)
        self.advance(length(drawn), device)

    def advance(self, count: int = 0, device: str = "") -> None:
        """Announce ``count`` more samples, whose chunks are written."""
        self.chunks.confirm()
        record, n = self.record.drawn_on(device), self.n + count
        for name in self.chunks.arrays:
            self._members[name]["shape"][0] = n
            _write_json(self.path / name, self._members[name])
        progress = {"wanted": self.wanted, "has_stalled": self.has_stalled}
        _write_mark(self.path, self._header | progress | {"device": record.device}, self._members)
        self.record, self.n = record, n

    def _refresh(self) -> dict[str, Any]:
        mark = _read_mark(self.path)
        self._header, self._members = mark["attributes"], mark["consolidated_metadata"]["metadata"]
        self.n = self._members["bonds" if self._header["has_bonds"] else "spins"]["shape"][0]
        if not isinstance(self.n, int) or self.n < 0:
            raise ValueError(f"it counts {self.n!r} samples")
        self.wanted, self.has_stalled = int(self._header["wanted"]), self._header["has_stalled"]
        return self._header

    def _array(self, name: str) -> ChunkedArray:
        if not all(part.isidentifier() for part in name.split("/")):
            raise ValueError(f"it names an array {name!r}")
        return ChunkedArray.described_by(self.path / name, self._members[name])


def _lay_out(folder: Path, record: Record) -> None:
    header, model_arrays = record.encode()
    members = {"model": group_metadata({})}
    (folder / "model").mkdir()
    for name, values in model_arrays.items():
        rows = min(chunk_rows(math.prod(values.shape[1:]) * values.itemsize), max(len(values), 1))
        array = ChunkedArray(folder / "model" / name, values.shape[1:], values.dtype, rows)
        array.folder.mkdir()
        for number in array.chunks(0, len(values)):
            array.write_chunk(number, values, 0, lambda: None)
        axes = [f"{name}_{axis}" for axis in range(values.ndim)]
        members[f"model/{name}"] = array.metadata(len(values), axes)
    for name, (shape, dtype) in record.layout().items():
        array = ChunkedArray(folder / name, shape, dtype, chunk_rows(record.sample_bytes()))
        array.folder.mkdir()
        axes = [f"axis_{axis}" for axis in range(len(shape))]
        if len(shape) == 1:
            axes = ["node" if name == "spins" else "bond"]
        members[name] = array.metadata(0, ["sample", *axes])
    for name, member in members.items():
        _write_json(folder / name, member)
        sync_folder(folder / name)
    _write_mark(folder, header | {"wanted": 0, "has_stalled": False}, members)
    sync_folder(folder)


def _read_mark(path: Path) -> dict[str, Any]:
    with reading(path):
        if path.exists() and not (path / _MARK).is_file():
            raise not_ours(path)
        mark = json.loads((path / _MARK).read_bytes())
        check_format(path, mark.get("attributes"))
    return mark


def _write_mark(path: Path, header: dict[str, Any], members: dict[str, Any]) -> None:
    listed = {"kind": "inline", "must_understand": False, "metadata": members}
    _write_json(path, group_metadata(header) | {"consolidated_metadata": listed})


def _write_json(folder: Path, metadata: dict[str, Any]) -> None:
    with replacing(folder / _MARK) as file:
        file.write(json.dumps(metadata).encode())
