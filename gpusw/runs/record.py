"""What a store and an ``.npz`` file say about the run that they hold."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gpusw.arguments import to_host
from gpusw.errors import MissingExtraError, StoreError, TooLargeError
from gpusw.models import Model
from gpusw.runs import model_records
from gpusw.sampling.choice import options
from gpusw.sampling.drawing import array_layout
from gpusw.version import __version__

#: Raise it with any change to what is written; keep reading every earlier one.
FORMAT = 1
_BATCH_BYTES = 1 << 24
_IDENTITY = ("seed", "method", "start", "has_bonds")


class Rows(Protocol):
    """An array of samples, in memory or on disk. Only slices of rows are asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


#: ``spins``, ``bonds`` or both.
Arrays = Mapping[str, Rows]


@dataclass(frozen=True)
class Record:
    model: Model
    seed: int
    method: str
    start: int
    has_bonds: bool
    #: Those that have drawn any of the samples, with commas between them.
    device: str = ""
    release: str = __version__

    def layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and the type of one sample in each array."""
        rows = array_layout(options(self.model).problem, self.has_bonds)
        return {
            name: (self.model.graph.shape if name == "spins" else (length,), np.dtype(dtype))
            for name, (length, dtype) in rows.items()
        }

    def sample_bytes(self) -> int:
        return max(1, sum(math.prod(row) * kind.itemsize for row, kind in self.layout().values()))

    def drawn_on(self, device: str) -> "Record":
        devices = {*self.device.split(", "), *device.split(", ")} - {""}
        return replace(self, device=", ".join(sorted(devices)))

    def encode(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A header of numbers and text, and the model's arrays."""
        parts = model_records.to_parts(self.model)
        description, arrays = model_records.split(parts)
        header = {"gpusw_format": FORMAT, "release": self.release, "device": self.device}
        header |= {name: getattr(self, name) for name in _IDENTITY}
        # As text, since many readers of JSON round large numbers.
        header |= {"seed": str(self.seed), "model": json.dumps(description)}
        return header | {"fingerprint": _fingerprint(header, parts)}, arrays

    @classmethod
    def decode(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Record":
        parts = json.loads(header["model"]) | dict(arrays)
        if _fingerprint(header, parts) != header["fingerprint"]:
            raise ValueError("its model, method or seed does not match its fingerprint")
        facts = [header[name] for name in ("method", "start", "has_bonds", "device", "release")]
        return cls(model_records.from_parts(parts), int(header["seed"]), *facts)


def _fingerprint(header: Mapping[str, Any], parts: model_records.Parts) -> str:
    return model_records.digest(parts | {name: header[name] for name in _IDENTITY})


def check_format(path: Path, header: Any) -> None:
    if not isinstance(header, dict) or not isinstance(header.get("gpusw_format"), int):
        raise not_ours(path)
    if header["gpusw_format"] > FORMAT:
        raise StoreError(
            f"{path} has format {header['gpusw_format']}, from gpusw {header.get('release')}; "
            f"this is gpusw {__version__}, which reads formats up to {FORMAT}. Upgrade to open it"
        )


def not_ours(path: Path) -> StoreError:
    return StoreError(f"{path} is not a run that gpusw stored; it is left as it is")


def another_run(path: Path, how: str) -> StoreError:
    return StoreError(f"{path} holds another run: {how}. It is left as it is; use another path")


def other_samples(path: Path, release: str) -> StoreError:
    return StoreError(
        f"{path} was made by gpusw {release}, whose samples differ from those of this one "
        f"({__version__}). It can be read, but not extended; use that release, or another path"
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with a stored run becomes one `StoreError`."""
    try:
        yield
    except (StoreError, TooLargeError, MissingExtraError):
        raise
    except FileNotFoundError as error:
        if not path.exists():
            raise StoreError(f"{path} does not exist") from None
        raise StoreError(f"{path} is damaged: {error.filename} is missing") from None
    except OSError as error:
        raise StoreError(f"{path} cannot be read: {error.strerror or error}") from error
    except KeyError as error:
        raise StoreError(f"{path} is damaged: it lacks {error}") from error
    except (
        ValueError, TypeError, AttributeError, IndexError, EOFError, MemoryError, RuntimeError,
        zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise StoreError(f"{path} is damaged: {error}") from error


def length(arrays: Arrays) -> int:
    return next(iter(arrays.values())).shape[0]


def size_in_bytes(rows: Rows) -> int:
    return math.prod(rows.shape) * rows.dtype.itemsize


def batches(arrays: Arrays) -> Iterator[dict[str, np.ndarray]]:
    """The arrays in order, on the host, a few megabytes at a time."""
    n = length(arrays)
    size = power_of_two(_BATCH_BYTES * n // max(1, sum(map(size_in_bytes, arrays.values()))))
    for first in range(0, n, size):
        yield {
            name: np.ascontiguousarray(to_host(rows[first : first + size]))
            for name, rows in arrays.items()
        }


def power_of_two(limit: float) -> int:
    """The largest that is at most ``limit``, or else 1."""
    return 1 << max(1, int(limit)).bit_length() - 1
