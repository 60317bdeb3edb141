"""Arrays in a Zarr store, opened from the metadata in its progress mark."""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusw.arguments import import_extra
from gpusw.files import sync_folder
from gpusw.runs.sample_arrays import Region
from gpusw.sizes import floor_power_of_two

if TYPE_CHECKING:
    import zarr

Json = dict[str, Any]
_CHUNK_BYTES = 1 << 22
#: A family is written a range of samples at a time, and often read a member at a time. So a range
#: fills several chunks, each with a few members.
_CHUNKS_PER_RANGE = 4
_WRITING_THREADS = 4
#: Shuffling bits packs two-valued spins eight to a byte, and leaves LZ4 little to do.
_BLOSC = {"cname": "lz4", "clevel": 1, "shuffle": "bitshuffle", "blocksize": 1 << 17}


def require_zarr() -> ModuleType:
    return import_extra("zarr", "zarr")


def chunk_lengths(members: tuple[int, ...], row_bytes: int) -> tuple[int, ...]:
    """A chunk's length along the members, if there are any, and along the rows."""
    if not members:
        return (floor_power_of_two(_CHUNK_BYTES // row_bytes),)
    [count] = members
    together = floor_power_of_two(
        min(_CHUNK_BYTES // row_bytes, math.ceil(count / _CHUNKS_PER_RANGE))
    )
    return together, floor_power_of_two(_CHUNK_BYTES // (together * row_bytes))


@dataclass(frozen=True)
class ZarrArray:
    """It can be sent to another process."""

    folder: Path
    metadata: Json

    def __post_init__(self) -> None:
        # The package would load any codec that a file names.
        if [codec["name"] for codec in self.metadata["codecs"]] != ["bytes", "blosc", "crc32c"]:
            raise ValueError(f"{self.folder.name} is not encoded as gpusw encodes arrays")
        if not all(isinstance(length, int) and length > 0 for length in self.chunk_shape):
            raise ValueError(f"{self.folder.name} has chunks of shape {self.chunk_shape}")

    @classmethod
    def create(
        cls,
        folder: Path,
        *,
        shape: tuple[int, ...],
        dtype: np.dtype,
        chunk: tuple[int, ...],
        dimensions: list[str],
        attributes: Mapping[str, str] | None = None,
    ) -> "ZarrArray":
        """``chunk`` has the lengths along the first axes; a chunk spans the others."""
        zarr = require_zarr()
        from gpusw.runs.synced_folder import SyncedFolder

        zarr.create_array(
            SyncedFolder(folder, lambda: None),
            shape=shape,
            dtype=dtype,
            chunks=(*chunk, *(max(length, 1) for length in shape[len(chunk) :])),
            compressors=[
                zarr.codecs.BloscCodec(typesize=dtype.itemsize, **_BLOSC),
                zarr.codecs.Crc32cCodec(),
            ],
            # What a missing chunk reads as is no value of a spin or of a bond.
            fill_value=np.iinfo(dtype).min if dtype.kind == "i" else dtype.type(),
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=dimensions,
            attributes=attributes,
        )
        sync_folder(folder)
        return cls(folder, json.loads((folder / "zarr.json").read_bytes()))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["shape"])

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.metadata["data_type"])

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return tuple(self.metadata["chunk_grid"]["configuration"]["chunk_shape"])

    def resized(self, axis: int, length: int) -> "ZarrArray":
        """With another shape in this process only, so that chunks are written before it grows."""
        shape = [*self.shape[:axis], length, *self.shape[axis + 1 :]]
        return ZarrArray(self.folder, self.metadata | {"shape": shape})

    def read(self, region: Region = ()) -> np.ndarray:
        return np.asarray(self._open()[region])

    def write(
        self, region: Region, values: np.ndarray, confirm: Callable[[], None] = lambda: None
    ) -> None:
        """``confirm`` may raise, to leave a chunk as it was."""
        array, ranges = self._open(confirm), self._ranges(region)
        values = values.reshape([len(indices) for indices in ranges])
        # One call for each chunk. After a failure, a call for many would go on writing the others.
        with ThreadPoolExecutor(_WRITING_THREADS) as pool:
            jobs = []
            for place in self._chunks_in(ranges):
                parts = map(_part_in_chunk, ranges, place, self.chunk_shape)
                in_array, in_values = zip(*parts, strict=True)
                jobs.append(pool.submit(array.__setitem__, in_array, values[in_values]))
        for job in jobs:
            job.result()
        sync_folder(self.folder)

    def verify(self) -> None:
        """Check that every chunk is there, and its checksum. That is quicker than decoding it."""
        checksum = import_extra("numcodecs.checksum32", "zarr").CRC32C(location="end")
        key_of = self._open().metadata.encode_chunk_key
        for key in map(key_of, self._chunks_in(self._ranges(()))):
            try:
                checksum.decode((self.folder / key).read_bytes())
            except (RuntimeError, ValueError):
                raise ValueError(f"the chunk {self.folder.name}/{key} fails its checksum") from None

    def _open(self, confirm: Callable[[], None] = lambda: None) -> "zarr.Array":
        zarr = require_zarr()
        from gpusw.runs.synced_folder import SyncedFolder

        # The package would make a folder that is missing.
        self.folder.stat()
        place = zarr.storage.StorePath(SyncedFolder(self.folder, confirm))
        config = {"write_empty_chunks": True, "order": "C"}
        return zarr.Array(zarr.AsyncArray(self.metadata, place, config))

    def _ranges(self, region: Region) -> list[range]:
        parts = itertools.zip_longest(self.shape, region, fillvalue=slice(None))
        return [range(length)[part] for length, part in parts]  # type: ignore[arg-type]

    def _chunks_in(self, ranges: list[range]) -> Iterator[tuple[int, ...]]:
        """Each chunk's place in the grid of chunks."""
        return itertools.product(*(
            range(indices.start // length, math.ceil(indices.stop / length) if indices else 0)
            for indices, length in zip(ranges, self.chunk_shape, strict=True)
        ))  # fmt: skip


def _part_in_chunk(indices: range, chunk: int, length: int) -> tuple[slice, slice]:
    """Those of ``indices`` that fall in a chunk: as they are, and counted from the first."""
    first, end = max(indices.start, chunk * length), min(indices.stop, (chunk + 1) * length)
    return slice(first, end), slice(first - indices.start, end - indices.start)
