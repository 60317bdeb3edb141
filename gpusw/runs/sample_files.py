"""Samples in one file: ``.npz`` with their record, or ``.npy`` and ``.csv`` without."""

import csv
import json
import zipfile
from collections.abc import Hashable
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from gpusw.arguments import one_of, require_memory
from gpusw.errors import ArgumentError, StoreError
from gpusw.models import Model, RandomCluster
from gpusw.runs import csv_samples
from gpusw.runs.record import Arrays, Record, Rows, batches, check_format, not_ours, reading

KINDS = ("npz", "npy", "csv", "zarr")
_HEADER, _MODEL = "gpusw", "model_"


def kind_of(path: Path) -> str:
    return one_of("file extension", path.suffix[1:].lower(), KINDS)


def check_fits(kind: str, row_shapes: list[tuple[int, ...]]) -> None:
    """Refuse a kind of file that would lose some of these arrays."""
    if kind in ("npy", "csv") and len(row_shapes) > 1:
        raise ArgumentError(
            f"a .{kind} file holds one array; for spins and bonds use .npz or .zarr"
        )
    if kind == "csv" and 0 in row_shapes[0]:
        raise ArgumentError("a graph without bonds gives a .csv file no columns; use .npz")


def write_npz(file: BinaryIO, record: Record, arrays: Arrays) -> None:
    header, model_arrays = record.encode()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(f"{_HEADER}.npy", "w") as member:
            np.save(member, json.dumps(header))
        named = {_MODEL + name: array for name, array in model_arrays.items()}
        for name, rows in {**arrays, **named}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, rows)


def write_npy(file: IO[bytes], rows: Rows) -> None:
    header = {"descr": rows.dtype.str, "fortran_order": False, "shape": tuple(rows.shape)}
    np.lib.format.write_array_header_1_0(file, header)
    for batch in batches({"rows": rows}):
        file.write(batch["rows"].ravel().view(np.uint8).data)


def write_plain(file: BinaryIO, kind: str, rows: Rows, names: Any) -> None:
    """``names`` gives the columns' names, which only CSV needs."""
    if kind == "npy":
        write_npy(file, rows)
    else:
        csv_samples.write(file, names(), rows)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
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
        arrays = {name: found[name] for name in record.layout()}
        layout = {name: (array.shape[1:], array.dtype) for name, array in arrays.items()}
        if layout != record.layout() or len({len(array) for array in arrays.values()}) > 1:
            raise ValueError("its arrays do not fit its model")
    return record, arrays


def read_plain(path: Path, model: Model | None) -> tuple[np.ndarray, list[Hashable] | None]:
    """The values in a ``.npy`` or ``.csv`` file, in the model's shape; and any column names."""
    names: Any = None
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
            if values.min(initial=0) < -1 or values.max(initial=0) > np.iinfo(np.int16).max:
                raise ValueError("it has values that are neither spins nor bonds")
            if model is not None:
                return _fitted(values, names, model), None
        except (ValueError, csv.Error) as error:
            whose = "samples" if model is None else "samples of this model"
            raise StoreError(f"{path} does not hold {whose}: {error}") from None
    return values.astype(np.int8 if values.max(initial=0) < 128 else np.int16, copy=False), names


def _fitted(values: np.ndarray, names: list[str] | None, model: Model) -> np.ndarray:
    if names is not None and names != (wanted := csv_samples.column_names(model)):
        place = {name: column for column, name in enumerate(names)}
        if len(place) != len(names) or sorted(names) != sorted(wanted):
            raise ValueError("its columns are not the graph's labels")
        values = values[:, [place[name] for name in wanted]]
    if isinstance(model, RandomCluster):
        shape, allowed = (model.graph.n_edges,), np.array([0, 1], np.int8)
    else:
        shape, allowed = model.graph.shape, model.palette  # type: ignore[assignment]
    if values.shape[1:] not in (shape, (int(np.prod(shape)),)):
        raise ValueError(f"each has shape {values.shape[1:]}, not {shape}")
    for batch in batches({"rows": values}):
        if not (valid := np.isin(batch["rows"], allowed)).all():
            raise ValueError(f"it has the value {batch['rows'][~valid][0]}")
    return np.ascontiguousarray(values, allowed.dtype).reshape(len(values), *shape)
