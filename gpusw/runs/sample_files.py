"""Samples in one file: ``.npz`` with their record, or ``.npy`` and ``.csv`` without."""

import csv
import json
import math
import zipfile
from collections.abc import Hashable
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from gpusw.arguments import one_of, require_memory
from gpusw.errors import ArgumentError, StoreError
from gpusw.models import Family, Model
from gpusw.runs import csv_samples
from gpusw.runs.model_records import base_of
from gpusw.runs.record import Header, Record, check_format, not_ours, reading
from gpusw.runs.sample_arrays import Arrays, SampleArray, blocks, check_values

KINDS = ("npz", "npy", "csv", "zarr")
_HEADER, _MODEL = "gpusw", "model_"


def kind_of(path: Path) -> str:
    return one_of("file extension", path.suffix[1:].lower(), KINDS)


def check_fits(kind: str, shapes: list[tuple[int, ...]], axis: int) -> None:
    """Refuse a kind of file that would lose some of these arrays, whose ``axis`` counts samples."""
    if kind in ("npy", "csv") and len(shapes) > 1:
        raise ArgumentError(
            f"a .{kind} file holds one array; for spins and bonds use .npz or .zarr"
        )
    if kind == "csv" and axis:
        raise ArgumentError("a .csv file holds one model's samples; for a family use .zarr or .npz")
    if kind == "csv" and 0 in shapes[0][1:]:
        raise ArgumentError("a graph without bonds gives a .csv file no columns; use .npz")


def write_npz(file: BinaryIO, record: Record, arrays: Arrays) -> None:
    header, model_arrays = record.encode()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(f"{_HEADER}.npy", "w") as entry:
            np.save(entry, json.dumps(header))
        named = {_MODEL + name: array for name, array in model_arrays.items()}
        for name, array in {**arrays, **named}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                write_npy(entry, array, record.axis if name in arrays else 0)


def write_npy(file: IO[bytes], array: SampleArray, axis: int) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": tuple(array.shape)}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks(array, axis):
        file.write(block.ravel().view(np.uint8).data)


def read_archive(path: Path) -> tuple[Header, dict[str, np.ndarray]]:
    """The header and the arrays of an ``.npz`` file that gpusw wrote."""
    with reading(path), path.open("rb") as file:
        if file.read(2) != b"PK":
            raise not_ours(path)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(str(archive[_HEADER])) if _HEADER in archive else None
            check_format(path, header)
            assert archive.zip is not None
            size = sum(member.file_size for member in archive.zip.infolist())
            require_memory(f"loading {path}", size, "a .zarr store is read piece by piece")
            return header or {}, {name: archive[name] for name in archive if name != _HEADER}


def read_npz(path: Path) -> tuple[Record, dict[str, np.ndarray]]:
    header, found = read_archive(path)
    with reading(path):
        of_model = {name[len(_MODEL) :]: found[name] for name in found if name.startswith(_MODEL)}
        record = Record.decode(header, of_model)
        arrays = {name: found[name] for name in record.layout(0)}
        record.check_layout(arrays)
        for name, array in arrays.items():
            check_values(name, array, record.values_of(name))
    return record, arrays


def read_plain(
    path: Path, model: Model | Family | None
) -> tuple[np.ndarray, list[Hashable] | None]:
    """The values in a ``.npy`` or ``.csv`` file, in the model's shape; and any column names."""
    names = None
    with reading(path):
        require_memory(f"loading {path}", path.stat().st_size)
        try:
            if kind_of(path) == "csv":
                names, values = csv_samples.read(path)
            else:
                with path.open("rb") as file:
                    values = np.lib.format.read_array(file, allow_pickle=False)
            if values.ndim < 2 or values.dtype.kind not in "iub":
                raise ValueError(f"it has {values.dtype} of shape {values.shape}")
            if model is not None:
                return _fitted(values, names, model), None
            if values.min(initial=0) < -1 or values.max(initial=0) > np.iinfo(np.int16).max:
                raise ValueError("it has values that are neither spins nor bonds")
        except (ValueError, csv.Error) as error:
            whose = "samples" if model is None else "samples of this model"
            raise StoreError(f"{path} does not hold {whose}: {error}") from None
    dtype = np.int8 if values.max(initial=0) < 128 else np.int16
    return values.astype(dtype, copy=False), None if names is None else [*names]


def _fitted(values: np.ndarray, names: list[str] | None, model: Model | Family) -> np.ndarray:
    if names is not None and names != (wanted := csv_samples.column_names(base_of(model))):
        place = {name: column for column, name in enumerate(names)}
        if len(place) != len(names) or sorted(names) != sorted(wanted):
            raise ValueError("its columns are not the graph's labels")
        values = values[:, [place[name] for name in wanted]]
    record = Record(model, seed=0, method="", start=0, has_bonds=False)
    [(name, (shape, dtype))] = record.layout(values.shape[record.axis]).items()
    flat_shape = (*shape[: record.axis + 1], math.prod(shape[record.axis + 1 :]))
    if values.shape not in (shape, flat_shape):
        raise ValueError(f"it has shape {values.shape}, not {shape}")
    check_values(name, values, record.values_of(name))
    return np.ascontiguousarray(values, dtype).reshape(shape)
