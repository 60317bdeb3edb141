"""`Samples`, which `sample` and `load` return."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpusw.analysis.batch import Batch
from gpusw.analysis.estimates import Estimate, Estimates
from gpusw.analysis.observables import OF_BONDS, Function, Observable, Wanted, resolve
from gpusw.analysis.rare_phases import RarePhases
from gpusw.analysis.tally import Tally
from gpusw.arguments import require_memory, to_host, whole_number
from gpusw.errors import ArgumentError, ArgumentTypeError, StoreError
from gpusw.files import FilePath, as_path, check_writable, is_vacant, replacing
from gpusw.models import Family, Ising, Model
from gpusw.runs import csv_samples, sample_files
from gpusw.runs.edits import EditWatch
from gpusw.runs.model_records import base_of, member_axis
from gpusw.runs.record import Record
from gpusw.runs.sample_arrays import Arrays, OnDisk, along, of_member, size_in_bytes
from gpusw.runs.store import Store
from gpusw.sizes import floor_power_of_two
from gpusw.targets.devices import device_of, target_for
from gpusw.targets.launch import Array
from gpusw.version import __version__

if TYPE_CHECKING:
    import pandas as pd

#: As in typeshed: None in cases that the caller knows of, and need not test for.
MaybeNone: TypeAlias = Any
_BOND_COLUMNS = {column for it in OF_BONDS.values() for column in it.columns}
_BATCH_BYTES = 1 << 26
#: Members share chunks on disk, so this much of a family is read at a time.
_MEMBERS_BYTES = 1 << 28


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Exact, independent samples, and what is needed to draw them again.

    A large stored run stays on disk until ``spins`` or ``bonds`` is asked for. `estimate`, `save`
    and slices such as ``samples[:100]`` read only a little of it at a time.

    A family's arrays have the members along a first axis. ``len`` and slices still count each
    member's samples, and `member` gives one member's.

    Attributes
    ----------
    model, seed, device
        None where they are not known: a ``.npy`` or ``.csv`` file does not hold them.
    method
        The methods that drew the run, with commas between them.
    asked_method
        The ``method`` that draws them again, which may be ``"auto"``.
    start
        The number of the first sample.
    member_number
        For the result of `member`, that member's number; otherwise None.
    release
        The release of gpusw that drew them.
    """

    model: Any  # a model, a family or None, which the caller knows
    _arrays: dict[str, Any]
    seed: int | MaybeNone = None
    method: str | MaybeNone = None
    device: str | MaybeNone = None
    start: int = 0
    release: str | None = None
    asked_method: str | MaybeNone = None
    member_number: int | None = None
    #: The columns of a CSV file that was loaded without a model.
    _names: list[Hashable] | None = None
    #: For the arrays in memory. A slice shares those of the samples that it was taken from.
    _watches: dict[str, EditWatch] = field(default_factory=dict)

    @classmethod
    def of_stored(cls, record: Record, arrays: Arrays) -> "Samples":
        """A small run is read at once."""
        if sum(map(size_in_bytes, arrays.values())) <= _BATCH_BYTES:
            arrays = {name: array[()] for name, array in arrays.items()}
        return cls.of(record, arrays)

    @classmethod
    def of(cls, record: Record, arrays: Arrays) -> "Samples":
        return cls(
            record.model,
            dict(arrays),
            seed=record.seed,
            method=record.drawn_by or record.method,
            device=record.device,
            start=record.start,
            release=record.release,
            asked_method=record.method,
            member_number=record.member,
        )

    @property
    def spins(self) -> Array | MaybeNone:
        """Shape (n, *lattice shape) or (n, n_nodes); None for a `RandomCluster`."""
        return self._handed_out("spins")

    @property
    def bonds(self) -> Array | MaybeNone:
        """Shape (n, n_edges), 1 where a bond of ``graph.edges`` is open; or None."""
        return self._handed_out("bonds")

    def __len__(self) -> int:
        return self._arrays[self._main].shape[self._axis]

    def __getitem__(self, rows: slice) -> "Samples":
        """Consecutive samples, which keep their numbers."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise ArgumentTypeError("take a slice, such as samples[:10], or index samples.spins")
        first, end, _ = rows.indices(len(self))
        region = along(self._axis, first, max(first, end))
        arrays = {name: array[region] for name, array in self._arrays.items()}
        return replace(self, _arrays=arrays, _watches=self._watched(), start=self.start + first)

    def member(self, place: int) -> "Samples":
        """The samples of one member of a family. Nothing is copied, or read from disk.

        Parameters
        ----------
        place
            Its place in the family, as in ``family[place]``.

        Returns
        -------
        Samples
        """
        if not isinstance(family := self.model, Family):
            raise ArgumentError("these are not the samples of a family")
        if whole_number("place", place, -len(family)) >= len(family):
            raise ArgumentError(f"the family has {len(family)} members, and no member {place}")
        place %= len(family)
        return replace(
            self,
            model=family[place],
            member_number=int(family.first + place),
            _arrays={name: of_member(array, place) for name, array in self._arrays.items()},
            _watches=self._watched(),
        )

    def estimate(self, name: str | Function) -> Estimate:
        """One observable.

        Parameters
        ----------
        name
            Its name, or a function of a batch of samples.

        Returns
        -------
        Estimate
            For a family, its value and error have the members along their first axis.
        """
        return next(iter(self.estimates([name]).values()))

    def estimates(self, observables: Wanted = None) -> Estimates:
        """Several observables.

        Parameters
        ----------
        observables
            As for `gpusw.estimate`; by default, the standard ones.

        Returns
        -------
        Estimates
            For a family, each has the members along its first axis.
        """
        model, n = self._known_model(), len(self)
        if n == 0:
            raise ArgumentError("there are no samples to estimate from")
        if isinstance(model, Family):
            return _stacked(model, [member.estimates(observables) for member in self._members()])
        tally = Tally(model, resolve(model, observables), n)
        check_measurable(tally.observables, "bonds" in self._arrays)
        device = device_of(self._arrays[self._main])
        on_device, target = device is not None, target_for(device or "cpu")
        size = max(1, _BATCH_BYTES // tally.row_bytes // tally.chunk) * tally.chunk
        with target.active():
            for first in range(0, n, size):
                spins, bonds = (
                    None
                    if states is None
                    else _flat(target.xp, states[along(0, first, first + size)])
                    for states in map(self._arrays.get, ("spins", "bonds"))
                )
                batch = Batch(model, target, spins, None if bonds is None else bonds.view)
                tally.add(tally.measure(batch, first, min(size, n - first), on_device))
        found = tally.estimates(model, RarePhases(model, device=target if on_device else None))
        return Estimates(found, n, self.seed, self.method, self.device, model=str(model))

    def array(self, *, flat: bool = False, values: tuple[int, int] | None = None) -> Array:
        """The spins, or a `RandomCluster`'s bonds, ready for ``from_dlpack``.

        Parameters
        ----------
        flat
            Put a lattice's sites along one axis.
        values
            ``(-1, 1)`` or ``(0, 1)``, to recode Ising spins. Only that makes a copy.

        Returns
        -------
        numpy.ndarray, or cupy.ndarray after ``on_device=True``
        """
        states = self._handed_out(self._main)[...]
        if values is not None:
            is_pair = np.shape(values) == (2,) and tuple(values) in ((-1, 1), (0, 1))
            if not isinstance(model := base_of(self._known_model()), Ising) or not is_pair:
                raise ArgumentError("values recodes Ising spins, as (-1, 1) or (0, 1)")
            if values[0] != model.values[0]:
                states = 2 * states - 1 if values[0] else (states + 1) >> 1
        counts, row = states.shape[: self._axis + 1], states.shape[self._axis + 1 :]
        return states.reshape(*counts, math.prod(row)) if flat else states

    def to_pandas(self) -> "pd.DataFrame":
        """The spins, or a `RandomCluster`'s bonds, as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each sample, and a column for each node's label or each bond's two labels.
            A family's rows are indexed first by member, or by the one number that varies.
        """
        import pandas as pd

        columns = self._names
        if self.model is not None:
            columns = labels = pd.Index(self.model.graph.labels, tupleize_cols=False)
            if "spins" not in self._arrays:
                ends = self.model.graph.edges.T
                columns = pd.MultiIndex.from_arrays([labels[nodes] for nodes in ends])
        index = pd.RangeIndex(self.start, self.start + len(self), name="sample")
        if isinstance(self.model, Family):
            name, coordinates = member_axis(self.model)
            index = pd.MultiIndex.from_product([coordinates[name], index], names=[name, "sample"])
        values = to_host(self.array(flat=True))
        return pd.DataFrame(values.reshape(len(index), values.shape[-1]), index, columns)

    def save(self, path: FilePath) -> None:
        """Write ``.npz`` or ``.zarr``, which keep the model and the seed, or ``.npy`` or ``.csv``.

        Samples that have been changed in memory can be saved only as ``.npy`` or ``.csv``.

        Parameters
        ----------
        path
            A file there is replaced in one step, unless it is write-protected. A store never is.
        """
        target, arrays = as_path(path), self._arrays
        kind = sample_files.kind_of(target)
        sample_files.check_fits(kind, [array.shape for array in arrays.values()], self._axis)
        if kind == "zarr":
            if not target.exists():
                check_writable(target)
            if not (is_vacant(target) and Store.create(target, self._record(), arrays)):
                raise StoreError(f"{target} exists, and is left as it is; use another path")
            return
        check_writable(target)
        with replacing(target) as file:
            if kind == "npz":
                sample_files.write_npz(file, self._record(), arrays)
            elif kind == "npy":
                sample_files.write_npy(file, arrays[self._main], self._axis)
            else:
                csv_samples.write(file, self._column_names(), arrays[self._main])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(to_host(self.array()), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> object:
        return self.array().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array().__dlpack_device__()

    def __getstate__(self) -> dict[str, object]:
        # A copy may share the arrays. A slice's own watches would bring all its parent's samples.
        arrays, watches = {name: self._handed_out(name) for name in self._arrays}, {}
        for name, watch in self._watched().items():
            watches[name] = EditWatch(arrays[name], self._axis, watch.has_seen_an_edit())
            watches[name].begin()
        return vars(self) | {"_arrays": arrays, "_watches": watches}

    def __repr__(self) -> str:
        how = f"method={self.method!r}, device={self.device!r}, seed={self.seed}"
        model = "an unknown model" if self.model is None else repr(self.model)
        return f"Samples({len(self)} of {model}, {how})"

    @property
    def _main(self) -> str:
        return "spins" if "spins" in self._arrays else "bonds"

    @property
    def _axis(self) -> int:
        """The axis that counts the samples."""
        return int(isinstance(self.model, Family))

    def _members(self) -> Iterator["Samples"]:
        count = len(self.model)
        size = sum(map(size_in_bytes, self._arrays.values()))
        together = floor_power_of_two(_MEMBERS_BYTES * count // max(size, 1))
        if together == 1:
            yield from map(self.member, range(count))
            return
        for first in range(0, count, together):
            places = slice(first, first + together)
            arrays = {name: array[(places,)] for name, array in self._arrays.items()}
            group = replace(self, model=self.model[places], _arrays=arrays, _watches={})
            yield from map(group.member, range(len(group.model)))

    def _handed_out(self, name: str) -> Array | MaybeNone:
        """An array, in memory, for a caller who may change it."""
        if name not in self._arrays:
            return None
        if isinstance(array := self._arrays[name], OnDisk):
            advice = "take a slice, such as samples[:1000], or use estimate"
            require_memory(f"reading {len(self):,} samples", size_in_bytes(array), advice)
            self._arrays[name] = array[()]
        self._watched()[name].begin()
        return self._arrays[name]

    def _watched(self) -> dict[str, EditWatch]:
        for name, array in self._arrays.items():
            if name not in self._watches and not isinstance(array, OnDisk):
                self._watches[name] = EditWatch(array, self._axis)
        return dict(self._watches)

    def _known_model(self) -> Model | Family:
        if self.model is None:
            raise ArgumentError("the file did not hold its model; use load(path, model=...)")
        return self.model

    def _column_names(self) -> Sequence[Hashable]:
        if self.model is not None:
            return csv_samples.column_names(self.model)
        return self._names or list(range(math.prod(self._arrays[self._main].shape[1:])))

    def _record(self) -> Record:
        if self.seed is None:
            raise ArgumentError("the seed of these samples is not known; save as .npy or .csv")
        for name, watch in self._watches.items():
            if watch.has_seen_an_edit():
                raise ArgumentError(
                    f"the {name} have been changed in memory, so they are no longer those of seed "
                    f"{self.seed}; save them as .npy or .csv, which name no run"
                )
        return Record(
            self.model,
            self.seed,
            self.asked_method,
            self.start,
            has_bonds="bonds" in self._arrays,
            device=self.device,
            release=self.release or __version__,
            drawn_by=self.method if len(self) else "",
            member=self.member_number,
        )


def check_measurable(observables: Mapping[str, Observable], has_bonds: bool) -> None:
    for name, observable in observables.items():
        if not has_bonds and _BOND_COLUMNS.intersection(observable.columns):
            raise ArgumentError(f"{name} needs bonds; sample with bonds=True")


def _stacked(family: Family, members: list[Estimates]) -> Estimates:
    """NaN stands where a member lacks an observable that others have as standard."""
    stacked = {}
    for name, example in {name: it[name] for it in members for name in it}.items():
        missing = np.full(np.shape(example.value), np.nan)
        each = [it.estimates.get(name, Estimate(missing, missing)) for it in members]
        stacked[name] = Estimate(
            np.array([it.value for it in each]), np.array([it.error for it in each])
        )
    return replace(members[0], estimates=stacked, model=str(family))


def _flat(xp: ModuleType, states: Array) -> Array:
    return xp.ascontiguousarray(states).reshape(len(states), states.size // len(states))
