"""Arrays of samples, in memory or on disk: (samples, ...), or (members, samples, ...)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpusw.arguments import to_host
from gpusw.sizes import floor_power_of_two

_BLOCK_BYTES = 1 << 24
#: This many stay in a core's cache for several passes.
_CACHED_VALUES = 1 << 19
#: A range along each of the first axes.
Region = tuple[slice, ...]


class SampleArray(Protocol):
    """A NumPy or CuPy array, or one that is `OnDisk`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, region: Region, /) -> np.ndarray: ...


#: ``spins``, ``bonds`` or both.
Arrays = Mapping[str, SampleArray]


@dataclass(frozen=True)
class OnDisk(ABC):
    """Samples that are read when they are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def __getitem__(self, region: Region) -> np.ndarray: ...


@dataclass(frozen=True)
class _MemberOnDisk(OnDisk):
    family: OnDisk
    number: int

    def __getitem__(self, region: Region) -> np.ndarray:
        return self.family[(slice(self.number, self.number + 1), *region)][0]


def of_member(array: SampleArray, number: int) -> SampleArray:
    """One member's samples, neither copied nor read."""
    if isinstance(array, OnDisk):
        return _MemberOnDisk(array.shape[1:], array.dtype, array, number)
    return array[(slice(number, number + 1),)][0]


def along(axis: int, first: int, end: int) -> Region:
    """From ``first`` to ``end`` along one axis, and all of the others."""
    return (*[slice(None)] * axis, slice(first, end))


def size_in_bytes(array: SampleArray) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def block_regions(array: SampleArray, axis: int) -> Iterator[Region]:
    """The array in C order, a few megabytes at a time. ``axis`` counts its samples."""
    first_length = array.shape[0]
    item_bytes = max(1, math.prod(array.shape[1:]) * array.dtype.itemsize)
    if axis == 0 or item_bytes <= _BLOCK_BYTES:
        step = floor_power_of_two(_BLOCK_BYTES // item_bytes)
        for first in range(0, first_length, step):
            yield (slice(first, min(first + step, first_length)),)
    else:
        for member in range(first_length):
            for samples in block_regions(of_member(array, member), 0):
                yield (slice(member, member + 1), *samples)


def blocks(array: SampleArray, axis: int) -> Iterator[np.ndarray]:
    """The contents of the `block_regions`, on the host."""
    for region in block_regions(array, axis):
        yield np.ascontiguousarray(to_host(array[region]))


def check_values(name: str, found: np.ndarray, allowed: np.ndarray) -> None:
    """Raise `ValueError` at a value that is not ``allowed``: 0 and upwards, or -1 and 1."""
    least, most, flat = allowed.min(), allowed.max(), found.ravel("K")
    for first in range(0, flat.size, _CACHED_VALUES):
        part = flat[first : first + _CACHED_VALUES]
        if (
            part.min() < least
            or part.max() > most
            or (least < 0 and np.count_nonzero(part) < part.size)
        ):
            wrong = part[~np.isin(part, allowed)][0]
            raise ValueError(f"its {name} have the value {wrong}, which the model lacks")
