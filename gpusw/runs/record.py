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

from gpusw.errors import MissingExtraError, StoreError, TooLargeError
from gpusw.models import Family, Model, RandomCluster
from gpusw.runs import model_records
from gpusw.sampling.request import Origin
from gpusw.version import __version__

#: Raise it with any change to what is written; keep reading every earlier one.
FORMAT = 2
_IDENTITY = ("seed", "method", "start", "has_bonds", "member")
_BOND_VALUES = np.array([0, 1], np.int8)
Header = Mapping[str, Any]


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...


@dataclass(frozen=True)
class Record:
    model: Model | Family
    seed: int
    #: The method that was asked for, which may be ``"auto"``. A run is resumed with it.
    method: str
    start: int
    has_bonds: bool
    #: The devices that have drawn any of the samples, with commas between them.
    device: str = ""
    release: str = __version__
    #: Likewise the methods that draw them.
    drawn_by: str = ""
    #: If one model's samples were drawn in a family, its number there. Alone it has other samples.
    member: int | None = None

    @property
    def members(self) -> tuple[int, ...]:
        """The shape of the axes before that of the samples."""
        return (len(self.model),) if isinstance(self.model, Family) else ()

    @property
    def axis(self) -> int:
        """The axis that counts the samples."""
        return len(self.members)

    def layout(self, n: int) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shape and the type of each array of ``n`` samples."""
        base, counts, layout = model_records.base_of(self.model), (*self.members, n), {}
        if not isinstance(base, RandomCluster):
            layout["spins"] = (counts + base.graph.shape, base.palette.dtype)
        if self.has_bonds or not layout:
            layout["bonds"] = ((*counts, base.graph.n_edges), _BOND_VALUES.dtype)
        return layout

    def check_layout(self, arrays: Mapping[str, Shaped]) -> None:
        found = {name: (array.shape, array.dtype) for name, array in arrays.items()}
        if found != self.layout(self.count(arrays)):
            raise ValueError("its arrays do not fit its model")

    def values_of(self, name: str) -> np.ndarray:
        """The values that ``spins`` or ``bonds`` can take."""
        base = model_records.base_of(self.model)
        return _BOND_VALUES if name == "bonds" or isinstance(base, RandomCluster) else base.palette

    def count(self, arrays: Mapping[str, Shaped]) -> int:
        """How many samples these arrays hold."""
        return next(iter(arrays.values())).shape[self.axis]

    def sample_bytes(self) -> int:
        """The size of one sample of every member."""
        return max(1, sum(math.prod(shape) * it.itemsize for shape, it in self.layout(1).values()))

    def drawn_on(self, origin: Origin) -> "Record":
        device, drawn_by = Origin(self.device, self.drawn_by).merged(origin)
        return replace(self, device=device, drawn_by=drawn_by)

    def origin(self) -> dict[str, str]:
        """The part of the header that may change as a run goes on."""
        return {"device": self.device, "drawn_by": self.drawn_by}

    def encode(self) -> tuple[dict[str, object], dict[str, np.ndarray]]:
        """A header of numbers and text, and the model's arrays."""
        parts = model_records.to_parts(self.model)
        description, arrays = model_records.split(parts)
        header = {"gpusw_format": FORMAT, "release": self.release, **self.origin()}
        header |= {name: it for name in _IDENTITY if (it := getattr(self, name)) is not None}
        # As text, since many readers of JSON round large numbers.
        header |= {"seed": str(self.seed), "model": json.dumps(description)}
        return header | {"fingerprint": _fingerprint(header, parts)}, arrays

    @classmethod
    def decode(cls, header: Header, arrays: Mapping[str, np.ndarray]) -> "Record":
        parts = json.loads(header["model"]) | dict(arrays)
        if _fingerprint(header, parts) != header["fingerprint"]:
            raise ValueError("its model, method or seed does not match its fingerprint")
        facts = {
            name: header[name] for name in ("method", "start", "has_bonds", "device", "release")
        }
        # In format 1, one method drew all the samples.
        drawn_by = header.get("drawn_by", header["method"])
        facts |= {"drawn_by": drawn_by, "member": header.get("member")}
        return cls(model_records.from_parts(parts), int(header["seed"]), **facts)


def _fingerprint(header: Header, parts: model_records.Parts) -> str:
    return model_records.digest(
        parts | {name: header[name] for name in _IDENTITY if name in header}
    )


def check_format(path: Path, header: object) -> None:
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
