"""A scan on disk: its table, and beside it a folder with one file for each finished point."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusw.analysis.estimates import Estimate, Estimates
from gpusw.analysis.observables import NAMED, STAGGERED
from gpusw.analysis.spectrum import GROUPS, Histogram, Spectrum
from gpusw.analysis.spin_meters import spin_meter
from gpusw.analysis.streaming import Recipe
from gpusw.arguments import one_of
from gpusw.errors import ArgumentError, StoreError
from gpusw.files import check_writable, is_vacant, make_folder, replacing, sole_writer
from gpusw.models import SpinModel
from gpusw.runs.csv_samples import escaped
from gpusw.runs.json_text import as_json
from gpusw.runs.model_records import digest, to_parts
from gpusw.runs.pieces import Drawing
from gpusw.runs.record import (
    FORMAT,
    Header,
    Record,
    another_run,
    check_format,
    not_ours,
    other_samples,
    reading,
)
from gpusw.runs.recording import redrawn_count, say_kept
from gpusw.runs.sample_files import read_archive
from gpusw.runs.scan_points import Point, Scanned, changed, only_member
from gpusw.sampling.request import Request
from gpusw.version import __version__

if TYPE_CHECKING:
    from distributed import Client

    from gpusw.analysis.scan_table import ScanTable

Result = tuple[Estimates, Spectrum | None]
#: Of a model, the purpose of its randomness, and a method.
RequestFor = Callable[[Scanned, tuple[object, ...], str], Request]
_INDEX = "scan.json"
#: The sums of a histogram in format 1.
_FORMAT_1_COLUMNS = ("count", "e", "e2", "abs_m", "m", "m2", "m4")


def table_as_json(table: "ScanTable") -> str:
    points = table.to_dict("records")
    about = {"models": table.models, "seed": points[0]["seed"]}
    return as_json(about | {"points": points, "binder_crossings": crossings(table)})


def crossings(table: "ScanTable") -> list[dict[str, object]]:
    return table.binder_crossings().to_dict("records") if table.may_cross() else []


def write_table(table: "ScanTable", path: Path) -> None:
    if _table_kind(path) == "json":
        text = table_as_json(table)
    else:
        arrays = [name for name in table.columns if np.ndim(table[name].iloc[0])]
        cells = table.assign(**{it: table[it].map(as_json) for it in arrays})
        text = cells.to_csv(index=False, header=[escaped(name) for name in table.columns])
    with replacing(_receipt(path, text.encode())):
        pass
    with replacing(path) as file:
        _require_own_table(path)
        file.write(text.encode())


class ScanFolder:
    """The finished points of the scan whose table is at ``path``. No point is ever removed.

    Attributes
    ----------
    seed, method
        Those of the stored scan.
    """

    def __init__(self, path: Path, models: list[Scanned], seed: int, method: str) -> None:
        _table_kind(path)
        check_writable(path)
        self.folder = _points_folder(path)
        self._digests = {model: _digest_at_any_temperature(model) for model in models}
        self._index: dict[str, Any] = {"gpusw_format": FORMAT, "release": __version__}
        self._index |= {"seed": str(seed), "method": method, "models": [], "witnesses": {}}
        _require_own_table(path)
        if is_vacant(self.folder):
            make_folder(self.folder, self._write_index)
        self._read_index()

    @contextmanager
    def locked(self, seed: int, method: str) -> Iterator[None]:
        """For a scan of the stored models, or of more or fewer, with the stored seed and method."""
        with sole_writer(self.folder, self.folder / ".lock"):
            self._read_index()
            for name, old, new in (("seed", self.seed, seed), ("method", self.method, method)):
                if old != new:
                    raise another_run(self.folder, f"it has {name} {old}, not {new}")
            stored, given = set(self._index["models"]), set(self._digests.values())
            if not (stored <= given or given <= stored):
                raise another_run(self.folder, "it is a scan of another model")
            yield

    def name_of(self, point: Point, recipe: Recipe, error: float | None) -> str:
        """All that a point's result depends on, apart from the seed and the method."""
        return digest({
            "model": self._digests[point.setting.given], "purpose": point.identity, "n": recipe.n,
            "error": error and float(error), "observables": describe_observables(recipe),
        })[:32]  # fmt: skip

    def recall(self, name: str, point: Point) -> Result | None:
        if not (path := self.folder / f"{name}.npz").exists():
            return None
        header, arrays = read_archive(path)
        with reading(path):
            if header["name"] != name or header["facts"]["seed"] != self.seed:
                raise ValueError("it is a point of another scan")
            found = {
                observable: Estimate(*(it if it.ndim else float(it) for it in arrays[f"e{k}"]))
                for k, observable in enumerate(header["observables"])
            }
            return Estimates(found, **header["facts"]), _spectrum(header, arrays, point)

    def keep(
        self, name: str, point: Point, request: Request, result: Result, client: "Client | None"
    ) -> None:
        """``request`` draws the samples of this point alone."""
        estimates, spectrum = result
        witnesses, of_model = self._index["witnesses"], self._digests[point.setting.given]
        if (kind := f"{of_model} {request.method}") not in witnesses:
            witnesses[kind] = {
                "purpose": request.purpose,
                "method": request.method,
                "n": estimates.n,
                "changes": point.setting.changes,
                "member": point.member,
                "samples": _first_samples(request, estimates.n, client),
            }
            self._index["models"] = sorted({*self._index["models"], of_model})
            self._write_index(self.folder)
        facts = {it.name: getattr(estimates, it.name) for it in dataclasses.fields(estimates)}
        header = {"gpusw_format": FORMAT, "release": __version__, "name": name}
        header |= {"observables": list(facts.pop("estimates")), "facts": facts}
        arrays: dict[str, Any] = {
            f"e{k}": np.array([it.value, it.error]) for k, it in enumerate(estimates.values())
        }
        if spectrum is not None:
            width, arrays["levels"], arrays["groups"], sums = spectrum.merged()
            arrays["sums"] = np.array(list(sums.values()))
            header |= {"width": width, "columns": list(sums)}
        with replacing(self.folder / f"{name}.npz") as file:
            np.savez_compressed(file, gpusw=json.dumps(header), **arrays)

    def check_release(
        self, model: Scanned, request_for: RequestFor, client: "Client | None"
    ) -> None:
        """Draw a few of a model's stored samples again, before other points join them."""
        for kind, seen in self._index["witnesses"].items():
            if kind.startswith(self._digests[model]):
                if "changes" not in seen:
                    # Format 1 was drawn before a model had a part in its samples' key.
                    raise other_samples(self.folder, self._index["release"])
                alone = only_member(changed(model, seen["changes"]), seen["member"])
                request = request_for(alone, tuple(seen["purpose"]), seen["method"])
                if _first_samples(request, seen["n"], client) != seen["samples"]:
                    raise other_samples(self.folder, self._index["release"])

    def say_kept(self, done: int, total: int) -> str:
        return say_kept(done, total, "points", self.folder)

    def _read_index(self) -> None:
        with reading(self.folder):
            if not (self.folder / _INDEX).is_file():
                raise not_ours(self.folder)
            index = json.loads((self.folder / _INDEX).read_bytes())
            check_format(self.folder, index)
            self._index = {key: index[key] for key in self._index}
            self.seed, self.method = int(index["seed"]), str(index["method"])

    def _write_index(self, folder: Path) -> None:
        with replacing(folder / _INDEX) as file:
            file.write(json.dumps(self._index, indent=1).encode())


def describe_observables(recipe: Recipe) -> list[tuple[str, str]]:
    """Each one's label and public name, which later releases keep."""
    if any(callable(column) for it in recipe.observables.values() for column in it.columns):
        raise ArgumentError(
            "a scan with out takes only named observables, since it could not tell whether a "
            "function has changed when it resumes; save the returned table with to_csv"
        )
    names = {observable: name for name, observable in NAMED.items()}
    names |= {observable: f"staggered {name}" for name, observable in STAGGERED.items()}
    return [(label, names.get(it, "standard")) for label, it in recipe.observables.items()]


def _spectrum(header: Header, arrays: Mapping[str, np.ndarray], point: Point) -> Spectrum | None:
    if "levels" in arrays:
        sums = dict(zip(header["columns"], arrays["sums"], strict=True))
        return Spectrum(Histogram(header["width"], arrays["levels"], arrays["groups"], sums))
    if "keys" not in arrays:
        return None
    # Format 1 has each bin's sums of the energy per site, and of its square.
    model, sums = point.model(), dict(zip(_FORMAT_1_COLUMNS, arrays["sums"], strict=True))
    assert isinstance(model, SpinModel)
    sites, counts = model.graph.n_nodes, sums["count"]
    e, e2 = sums.pop("e") / counts, sums.pop("e2") / counts
    hidden = np.average(np.abs(e2 - e**2) + np.spacing(e2), weights=counts) * sites**2
    width = 2.0 ** math.frexp(math.sqrt(12 * hidden))[1]
    levels, sums["above"] = sites * e - spin_meter(model).floor, np.zeros(len(e))
    return Spectrum(Histogram(width, levels, arrays["keys"] % GROUPS, sums))


def _points_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.points")


def _receipt(path: Path, table: bytes) -> Path:
    """An empty file that says that the scan wrote this very table, and so may replace it."""
    return _points_folder(path) / f"{hashlib.sha256(table).hexdigest()[:32]}.written"


def _require_own_table(path: Path) -> None:
    table = path.read_bytes() if path.exists() else b""
    if table and not _receipt(path, table).exists():
        raise StoreError(
            f"{path} is not a table that this scan wrote, or has been edited. It is left as it is; "
            "move it, or use another path"
        )


def _table_kind(path: Path) -> str:
    return one_of("table format", path.suffix[1:].lower(), ("csv", "json"))


def _digest_at_any_temperature(model: Scanned) -> str:
    parts = to_parts(model).items()
    return digest({name: part for name, part in parts if name not in ("beta", "temperature", "p")})


def _first_samples(request: Request, n: int, client: "Client | None") -> str:
    record = Record(request.model, request.seed, request.method, 0, False)
    return digest(Drawing(request, record, client).gathered(0, redrawn_count(record, n))[0])
