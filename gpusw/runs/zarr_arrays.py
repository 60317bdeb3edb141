"""Arrays in Zarr format 3, chunked by rows.

Chunks are written here, and not through the zarr package, for three things that it does not do:
it reads a missing chunk as fill values, it does not sync what it writes, and it cannot write a
chunk before the array's shape announces it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpusw.arguments import import_extra
from gpusw.files import replacing
from gpusw.runs.record import power_of_two

_CHUNK_BYTES = 1 << 22
_CHECKSUM_BYTES = 4
#: Shuffling bits packs two-valued spins eight to a byte, and leaves LZ4 little to do.
_BLOSC = {"cname": "lz4", "clevel": 1, "blocksize": 1 << 17}


def chunk_rows(row_bytes: int) -> int:
    return power_of_two(_CHUNK_BYTES // max(row_bytes, 1))


def require_codecs() -> tuple[Any, Any]:
    return import_extra("numcodecs", "zarr"), import_extra("google_crc32c", "zarr")


def group_metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


@dataclass(frozen=True)
class ChunkedArray:
    folder: Path
    row_shape: tuple[int, ...]
    dtype: np.dtype
    rows_per_chunk: int

    @classmethod
    def described_by(cls, folder: Path, metadata: dict[str, Any]) -> "ChunkedArray":
        rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        if not isinstance(rows, int) or rows < 1:
            raise ValueError(f"{folder.name} has chunks of {rows!r} rows")
        return cls(folder, tuple(metadata["shape"][1:]), np.dtype(metadata["data_type"]), rows)

    @property
    def fill(self) -> Any:
        """Pads the last chunk. It is no value of a spin or of a bond."""
        return int(np.iinfo(self.dtype).min) if self.dtype.kind == "i" else self.dtype.type().item()

    def metadata(self, n: int, dimensions: list[str]) -> dict[str, Any]:
        chunk_shape = [self.rows_per_chunk, *(max(side, 1) for side in self.row_shape)]
        blosc = _BLOSC | {"shuffle": "bitshuffle", "typesize": self.dtype.itemsize}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [n, *self.row_shape],
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": self.fill,
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": blosc},
                {"name": "crc32c"},
            ],
            "attributes": {},
            "dimension_names": dimensions,
        }

    def chunks(self, first: int, end: int) -> range:
        """The numbers of the chunks that hold these rows."""
        if first >= end or 0 in self.row_shape:
            return range(0)
        return range(first // self.rows_per_chunk, -(-end // self.rows_per_chunk))

    def write_chunk(
        self, number: int, rows: np.ndarray, first: int, confirm: Callable[[], None]
    ) -> None:
        """Write what falls in one chunk of ``rows``, which begin at row ``first``.

        Earlier rows of the chunk are kept. ``confirm`` may raise, to leave the chunk as it was.
        """
        offset = first - number * self.rows_per_chunk
        chunk = rows[max(-offset, 0) : self.rows_per_chunk - offset].reshape(-1, *self.row_shape)
        if len(chunk) < self.rows_per_chunk:
            kept = self._read_chunk(number)[:offset] if offset > 0 else chunk[:0]
            missing = self.rows_per_chunk - len(kept) - len(chunk)
            padding = np.full((missing, *self.row_shape), self.fill, self.dtype)
            chunk = np.concatenate([kept, chunk, padding])
        numcodecs, crc32c = require_codecs()
        codec = numcodecs.Blosc(**_BLOSC, shuffle=numcodecs.Blosc.BITSHUFFLE)
        packed = codec.encode(np.ascontiguousarray(chunk, self.dtype.newbyteorder("<")))
        with replacing(self._path(number)) as file:
            file.write(packed)
            file.write(crc32c.value(packed).to_bytes(_CHECKSUM_BYTES, "little"))
            confirm()

    def read(self, first: int, end: int) -> np.ndarray:
        rows = np.empty((max(end - first, 0), *self.row_shape), self.dtype)
        for number in self.chunks(first, end):
            offset = number * self.rows_per_chunk - first
            part = rows[max(offset, 0) : offset + self.rows_per_chunk]
            part[:] = self._read_chunk(number)[max(-offset, 0) :][: len(part)]
        return rows

    def checked_bytes(self, number: int) -> bytes:
        """A chunk, still compressed."""
        path = self._path(number)
        stored = path.read_bytes()
        packed, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if not packed or require_codecs()[1].value(packed) != int.from_bytes(checksum, "little"):
            raise ValueError(f"the chunk {self.folder.name}/{path.name} fails its checksum")
        return packed

    def _read_chunk(self, number: int) -> np.ndarray:
        unpacked = require_codecs()[0].Blosc().decode(self.checked_bytes(number))
        chunk = np.frombuffer(unpacked, self.dtype.newbyteorder("<"))
        if chunk.size != self.rows_per_chunk * math.prod(self.row_shape):
            raise ValueError(f"chunk {number} of {self.folder.name} has the wrong size")
        return chunk.reshape(self.rows_per_chunk, *self.row_shape)

    def _path(self, number: int) -> Path:
        return self.folder / f"c.{number}{'.0' * len(self.row_shape)}"
